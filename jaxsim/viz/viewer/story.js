// Puts into words what happened to a vehicle: its signal, its collisions, its return and its failure.

const LIGHTS = {
  r: "red", u: "red and amber", s: "red, with a turn after a stop", y: "amber", Y: "amber",
  o: "flashing amber", O: "off", G: "green", g: "green, giving way",
};
const REMEMBERED = 5;  // seconds for which a signal is shown once it has been passed
const STANDING = 0.1;  // m/s
const LONG_STOP = 10;  // seconds

const spoken = (name) => name.replaceAll("_", " ");

function describeOnset(episode, { step, row, name, collision, trigger }) {
  if (trigger) return `trigger ${name}`;
  if (!collision) return spoken(name);
  const [own, other] = [row, collision.other].map((one) => episode.nameOf(step, one));
  const blamed = collision.at_fault ? (collision.other_at_fault ? "both" : own) : collision.other_at_fault ? other : "neither";
  return `collision with ${other}; ${blamed} at fault`;
}

// The signal that a vehicle has yet to reach, and the one whose line it has just crossed.
function signalsOf(map, episode, step, { row, first, last }) {
  const { signals, phases, time, period, vehicles } = episode;
  if (!signals) return {};
  const at = (n) => {
    const [signal, link, metres] = [signals.signal, signals.link, signals.metres].map((x) => x.at(n, row));
    return signal < 0 || metres < 0 ? undefined
      : { signal, link, metres, letter: map.signals[signal][phases.at(step, signal)][link] };
  };
  let ranRed = false;  // a red light may be judged only beyond the junction
  for (let n = step; n > first; n--) {
    ranRed ||= episode.happens(n, row, "red_light") && time.at(step) - time.at(n) <= REMEMBERED;
    if (!ranRed && time.at(step) - time.at(n) > REMEMBERED) break;
    const [before, after] = [at(n - 1), at(n)];
    const travel = period * Math.max(vehicles.speed.at(n - 1, row), vehicles.speed.at(n, row));
    if (before && before.metres <= travel + 0.5 && (!after || after.metres > before.metres + 0.2)) {
      // The light that counts is that of the way which it drove, whichever its route had planned.
      let { link } = before;
      for (let later = n, isIn = false; later <= last; later++) {
        const wasIn = isIn;
        isIn = signals.within.at(later, row) === before.signal;
        if (isIn) link = signals.within_link.at(later, row);
        else if (wasIn || vehicles.lane.at(later, row) !== vehicles.lane.at(n - 1, row)) break;
      }
      const letter = map.signals[before.signal][phases.at(step, before.signal)][link];
      return { ahead: at(step), passed: { ...before, link, letter, step: n, ranRed } };
    }
  }
  return { ahead: at(step) };
}

function describeSignals(episode, { ahead, passed }) {
  const lines = [];
  if (passed) {
    lines.push(`Signal passed at ${episode.clock(passed.step)}${passed.ranRed ? " on red" : ""}; now ${LIGHTS[passed.letter]}.`);
  }
  if (ahead) lines.push(`Signal in ${ahead.metres.toFixed(1)} m: ${LIGHTS[ahead.letter]}.`);
  return lines.join(" ");
}

// The return counts from the start of the episode, which may be before the replay's.
function describeReturn(episode, step, life) {
  const { outcomes, earlier, agents } = episode, { row, first, last } = life;
  if (!outcomes || row >= agents) return "";
  const begins = episode.begins(life), missing = Math.max(-begins, 0), known = Math.min(missing, earlier?.time.shape[0] ?? 0);
  const total = (now, before) => {
    let sum = 0;
    for (let n = Math.max(begins, 0); now && n <= Math.min(step, last); n++) sum += now.at(n, row);
    for (let n = 1; before && n <= known; n++) sum += before.at(before.shape[0] - n, row);
    return sum;
  };
  const [now, before] = [outcomes, earlier].map((one) => new Map(one?.terms));
  const terms = [...new Set([...now.keys(), ...before.keys()])].map((name) => [name, total(now.get(name), before.get(name))]);
  const parts = terms.filter(([, sum]) => Math.abs(sum) >= 0.05).map(([name, sum]) => `${spoken(name)} ${sum.toFixed(1)}`).join(", ");
  const span = known < missing ? `since ${episode.clock(first)}` : "so far";
  return `Return ${span} ${total(outcomes.reward, earlier?.reward).toFixed(1)}${parts && ": "}${parts}`;
}

// What made the followed agent fail, as lines with the step that shows each.
function explainFailure(episode) {
  const { causes, follow: row, vehicles, period } = episode;
  if (!causes.length) return [];
  const life = episode.life(episode.steps - 1, row), own = episode.onsetsOf(life);
  const isLate = causes.includes("out_of_time") || causes.includes("too_slow");
  const names = new Set([...causes, ...(isLate ? ["off_route", "wrong_way", "off_road"] : [])]);
  const found = [...names].map((name) => own.find((onset) => onset.name === name && !onset.trigger)).filter(Boolean)
    .map((onset) => ({ ...onset, text: describeOnset(episode, onset) }));
  if (isLate) {
    let [run, longest, end] = [0, 0, 0];
    for (let step = life.first; step <= life.last; step++) {
      run = Math.abs(vehicles.speed.at(step, row)) < STANDING ? run + 1 : 0;
      if (run > longest) [longest, end] = [run, step];
    }
    const line = (step, text) => found.push({ step, row, time: episode.time.at(step), text });
    const seconds = (longest - 1) * period;
    if (seconds >= LONG_STOP) line(end - longest + 1, `its longest stop, of ${seconds.toFixed(0)} s`);
    const speeds = Array.from({ length: life.last - life.first + 1 }, (_, n) => vehicles.speed.at(life.first + n, row));
    const mean = speeds.reduce((a, b) => a + b) / speeds.length;
    line(life.last, `${causes.includes("too_slow") ? "too slow" : "out of time"}, at a mean of ${mean.toFixed(1)} m/s${episode.time.at(0) ? " in this replay" : ""}`);
  }
  return found.sort((a, b) => a.time - b.time);
}

// The side panel and the timeline. Every name goes in as text, never as markup.

const MOST_LISTED = 300;  // events

class Panels {
  constructor(onSeek) {
    this.onSeek = onSeek;
  }

  draw(map, episode, step, selected) {
    const life = selected === null ? null : episode.life(step, selected);
    const subject = `${selected} ${life} ${element("marks").clientWidth}`;
    const isNew = episode !== this.episode || subject !== this.subject;
    if (!isNew && step === this.step) return;
    Object.assign(this, { episode, subject, step });
    if (isNew) {
      const series = life ? seriesOf(episode, selected) : [];
      this.charts = series.map((one) => new Chart(one, life, this.onSeek));
      element("charts").replaceChildren(...this.charts.map((chart) => chart.canvas));
      this.listEvents(episode, selected);
    }
    for (const chart of this.charts) chart.draw(step);
    element("scrub").value = step;
    element("clock").textContent = `${episode.time.at(step).toFixed(episode.period < 0.1 ? 2 : 1)} s`;
    element("heading").textContent = life ? episode.nameOf(life[0], selected) : map.name;
    element("about").textContent = life ? this.whereabouts(map, episode, step, selected)
      : "Click a vehicle. Drag to pan, and scroll to zoom.";
    element("terms").textContent = life ? this.rewards(episode, step, selected, life) : "";
  }

  whereabouts(map, episode, step, row) {
    if (!episode.shown(step, row)) return "not on the road now";
    const lane = episode.vehicles.lane.at(step, row);
    return lane < 0 ? `${map.name}, on no lane` : `${map.name}, lane ${map.lanes[lane]}`;
  }

  // The return so far, and what it is made of.
  rewards({ outcomes, agents }, step, row, [first, last]) {
    if (!outcomes || row >= agents) return "";
    const total = (table) => {
      let sum = 0;
      for (let n = first; n <= Math.min(step, last); n++) sum += table.at(n, row);
      return sum;
    };
    const terms = outcomes.terms.map(([name, table]) => [name, total(table)]).filter(([, sum]) => Math.abs(sum) >= 0.05);
    const parts = terms.map(([name, sum]) => `${spoken(name)} ${sum.toFixed(1)}`).join(", ");
    return `Return so far ${total(outcomes.reward).toFixed(1)}${parts && ": "}${parts}`;
  }

  listEvents(episode, selected) {
    const isAgent = selected !== null && selected < episode.agents;
    const onsets = episode.onsets.filter(({ row }) => !isAgent || row === selected);
    const cut = onsets.length > MOST_LISTED ? `, the first ${MOST_LISTED} of ${onsets.length}` : "";
    element("events-heading").textContent = onsets.length ? `${isAgent ? "Its events" : "Events"}${cut}` : "";
    element("events").replaceChildren(...onsets.slice(0, MOST_LISTED).map(({ step, row, name }) => {
      const button = document.createElement("button");
      button.textContent = `${episode.time.at(step).toFixed(1)} s, ${episode.nameOf(step, row)}: ${spoken(name)}`;
      button.style.color = eventColour(name);
      button.onclick = () => this.onSeek(step, row);
      return button;
    }));
    const marks = element("marks"), context = cleared(marks);
    for (const { step, name } of onsets) {
      context.fillStyle = eventColour(name);
      context.fillRect((marks.clientWidth - 2) * step / Math.max(episode.steps - 1, 1), 0, 2, 8);
    }
  }
}

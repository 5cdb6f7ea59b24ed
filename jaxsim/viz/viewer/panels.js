// The side panel and the timeline. Every name goes in as text, never as markup.

const MOST_LISTED = 300;  // events
const HINT = "Click a vehicle, or press N. Drag to pan, and scroll to zoom.";

// One camera's frames, which come in strips.
class Film {
  constructor(film, onLoad) {
    Object.assign(this, film, { onLoad, images: [], canvas: made("canvas"), caption: made("figcaption") });
    [this.canvas.height, this.canvas.width] = film.size;
    this.figure = made("figure");
    this.figure.append(this.canvas, this.caption);
  }

  draw(episode, step) {
    const frame = Math.floor(step / this.stride), strip = Math.floor(frame / this.each);
    const image = this.images[strip] ??= Object.assign(new Image(), {
      onload: this.onLoad, src: `data:image/png;base64,${this.strips[strip]}`,
    });
    if (!image.complete) return;
    this.canvas.getContext("2d").drawImage(image, 0, -(frame % this.each) * this.size[0]);
    this.caption.textContent = `${this.name} at ${episode.clock(frame * this.stride)}`;
  }
}

class Panels {
  constructor(onSeek, redraw) {
    Object.assign(this, { onSeek, redraw });
  }

  open(episode) {
    const { title, earlier, time } = episode;
    element("title").textContent = title;
    element("notice").textContent = !time.at(0) ? ""
      : `The replay starts at ${episode.clock(0)}.${earlier ? " Returns and events include what came before." : ""}`;
    element("causes").replaceChildren(...explainFailure(episode).map((one) => this.link(episode, one, one.text)));
    this.step = this.life = undefined;
  }

  draw(map, episode, step, life, signals) {
    const width = element("charts").clientWidth, isNew = life !== this.life;
    if (!isNew && step === this.step && width === this.width) return;
    Object.assign(this, { life, step, width });
    if (isNew) this.introduce(episode, life);
    const isThere = episode.lives(life, step);
    for (const chart of this.charts) chart.draw(step);
    for (const film of this.films) {
      film.figure.hidden = !isThere;
      if (isThere) film.draw(episode, step);
    }
    element("scrub").value = step;
    element("clock").textContent = episode.clock(step);
    element("heading").textContent = life ? episode.nameOf(life.first, life.row) : map.name;
    element("about").textContent = life ? this.whereabouts(map, episode, step, life) : HINT;
    element("signal").textContent = describeSignals(episode, signals);
    element("recorded").textContent = isThere ? this.offTrack(episode, step, life.row) : "";
    element("terms").textContent = life ? describeReturn(episode, step, life) : "";
  }

  introduce(episode, life) {
    this.charts = (life ? seriesOf(episode, life.row) : []).map((one) => new Chart(one, life, this.onSeek));
    element("charts").replaceChildren(...this.charts.map((chart) => chart.figure));
    const again = () => {
      this.step = undefined;
      this.redraw();
    };
    this.films = episode.films.filter(({ row }) => row === life?.row).map((film) => new Film(film, again));
    const lacks = life && life.row < episode.agents && episode.films.length && !this.films.length;
    element("films").replaceChildren(...this.films.map((film) => film.figure),
      ...(lacks ? [made("p", "The page holds no camera of this agent.")] : []));
    this.listEvents(episode, life);
  }

  whereabouts(map, episode, step, { row, first, last }) {
    if (step < first) return `not on the road until ${episode.clock(first)}`;
    if (step > last) return `gone since ${episode.clock(last)}`;
    if (!episode.shown(step, row)) return "in a gap of its track";
    const lane = episode.vehicles.lane.at(step, row);
    return lane < 0 ? `${map.name}, on no lane` : `${map.name}, lane ${map.lanes[lane]}`;
  }

  offTrack(episode, step, row) {
    const [there, here] = [episode.recordedPose(step, row), episode.pose(step, row)];
    return there ? `${Math.hypot(there.x - here.x, there.y - here.y).toFixed(1)} m from its recorded track` : "";
  }

  // A button that goes to an event. One from before the replay has nowhere to go.
  link(episode, onset, text) {
    const button = made("button", onset.time === null ? text : `${episode.format(onset.time)}, ${text}`);
    button.disabled = onset.step < 0;
    if (button.disabled) button.append(" (before the replay)"); else button.style.color = eventColour(onset);
    button.onclick = () => this.onSeek(onset.step, onset.trigger ? undefined : onset.row);
    return button;
  }

  listEvents(episode, life) {
    const isAgent = life && life.row < episode.agents, onsets = isAgent ? episode.onsetsOf(life) : episode.onsets;
    const cut = onsets.length > MOST_LISTED ? `, the first ${MOST_LISTED} of ${onsets.length}` : "";
    element("events-heading").textContent = onsets.length ? `${isAgent ? "Its events" : "Events"}${cut}` : "";
    const link = (onset) => {
      const whose = onset.row === null ? "" : `${episode.nameOf(Math.max(onset.step, 0), onset.row)}: `;
      return this.link(episode, onset, whose + describeOnset(episode, onset));
    };
    element("events").replaceChildren(...onsets.slice(0, MOST_LISTED).map(link));

    // Of the events that would share a place on the timeline, the gravest is marked.
    const marked = new Map(), last = Math.max(episode.steps - 1, 1);
    for (const onset of onsets.filter(({ step }) => step >= 0)) {
      const place = Math.round(MOST_LISTED * onset.step / last);
      if (!SERIOUS.includes(marked.get(place)?.name)) marked.set(place, onset);
    }
    element("marks").replaceChildren(...[...marked.values()].map((onset) => {
      const mark = link(onset);
      Object.assign(mark, { title: mark.textContent, tabIndex: -1 }).replaceChildren();
      Object.assign(mark.style, { left: `${100 * onset.step / last}%`, zIndex: +SERIOUS.includes(onset.name) });
      return mark;
    }));
  }
}

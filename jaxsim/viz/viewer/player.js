// The clock and the controls.

const CLICK_SLACK = 4;  // pixels that a pointer may move and still click

class Player {
  constructor(data, maps) {
    Object.assign(this, { data, maps, world: new World(data), pointers: new Map() });
    this.panels = new Panels((step, row) => this.seek(step, row));
    const choice = element("episode");
    choice.append(...data.episodes.map(({ title }, n) => new Option(title || `episode ${n + 1}`)));
    choice.hidden = data.episodes.length === 1 && !data.episodes[0].title;
    choice.onchange = () => this.open(choice.selectedIndex);
  }

  get step() { return Math.floor(this.position); }
  get map() { return this.maps[this.episode.map.at(this.step)]; }

  async open(index) {
    const episode = new Episode(await unpacked(this.data.episodes[index]), this.data);
    if (index !== element("episode").selectedIndex) return;  // another was chosen meanwhile
    Object.assign(this, { episode, position: 0 });
    element("scrub").max = episode.steps - 1;
    this.select(episode.follow ?? (episode.agents && episode.shown(0, 0) ? 0 : null));
    if (this.selected === null) this.world.fit(this.map); else this.world.scale = 6;
    this.play(false);
    document.body.dataset.episode = index;
  }

  select(row) {
    this.selected = row;
    element("follow").checked = row !== null;
    element("follow").disabled = row === null;
    this.redraw();
  }

  seek(step, row) {
    this.position = clamp(step, 0, this.episode.steps - 1);
    if (row !== undefined) this.select(row);
    this.play(false);
  }

  play(playing) {
    if (playing && this.position >= this.episode.steps - 1) this.position = 0;
    if (!playing) this.position = Math.round(this.position);
    Object.assign(this, { playing, lastFrame: null });
    element("play").textContent = playing ? "pause" : "play";
    this.redraw();
  }

  redraw() {
    this.request ??= requestAnimationFrame((now) => this.frame(now));
  }

  frame(now) {
    const { episode, world, selected } = this;
    this.request = null;
    if (this.playing) {
      const seconds = Math.min(now - (this.lastFrame ?? now), 250) / 1000;  // a hidden tab waits
      const steps = seconds * Number(element("rate").value) / episode.period;
      this.position = Math.min(this.position + steps, episode.steps - 1);
      this.lastFrame = now;
      if (this.position === episode.steps - 1) this.play(false); else this.redraw();
    }
    if (element("follow").checked && selected !== null && episode.shown(this.step, selected)) {
      const { x, y } = episode.pose(this.position, selected);
      Object.assign(world, { x, y });
    }
    const switches = { routes: element("routes").checked, waypoints: element("waypoints").checked };
    world.draw(this.map, episode, this.position, selected, switches);
    this.panels.draw(this.map, episode, this.step, selected);
  }

  listen() {
    const { world } = this, on = (target, type, act) => target.addEventListener(type, (event) => {
      act(event);
      this.redraw();
    }, { passive: false });
    on(element("play"), "click", () => this.play(!this.playing));
    on(element("scrub"), "input", (event) => this.seek(Number(event.target.value)));
    on(element("switches"), "change", () => {});
    on(element("zoom-in"), "click", () => world.zoom(1.5));
    on(element("zoom-out"), "click", () => world.zoom(1 / 1.5));
    on(element("fit"), "click", () => {
      element("follow").checked = false;
      world.fit(this.map);
    });
    on(world.canvas, "wheel", (event) => {
      event.preventDefault();
      world.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.0015)), event.offsetX, event.offsetY);
    });
    on(world.canvas, "pointerdown", (event) => this.pressed(event));
    on(world.canvas, "pointerup", (event) => this.released(event));
    on(world.canvas, "pointercancel", (event) => this.pointers.delete(event.pointerId));
    world.canvas.addEventListener("pointermove", (event) => this.moved(event));
    on(document, "keydown", (event) => this.typed(event));
    new ResizeObserver(() => this.redraw()).observe(element("stage"));
  }

  pressed({ pointerId, offsetX, offsetY }) {
    this.world.canvas.setPointerCapture(pointerId);
    this.pointers.set(pointerId, [offsetX, offsetY]);
    this.dragged = this.pointers.size > 1;
  }

  // One pointer pans, and two pinch.
  moved({ pointerId, offsetX, offsetY }) {
    if (!this.pointers.has(pointerId)) return;
    const { world } = this, [left, top] = this.pointers.get(pointerId);
    if (!this.dragged && Math.hypot(offsetX - left, offsetY - top) < CLICK_SLACK) return;
    this.dragged = true;
    this.pointers.set(pointerId, [offsetX, offsetY]);
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    if (other) {
      const reach = (x, y) => Math.hypot(x - other[0], y - other[1]) || 1;
      world.zoom(reach(offsetX, offsetY) / reach(left, top), ...other);
    } else {
      element("follow").checked = false;
      world.x -= (offsetX - left) / world.scale;
      world.y += (offsetY - top) / world.scale;
    }
    this.redraw();
  }

  released({ pointerId, offsetX, offsetY }) {
    if (this.pointers.delete(pointerId) && !this.dragged) {
      this.select(this.world.vehicleAt(this.episode, this.position, offsetX, offsetY));
    }
  }

  typed(event) {
    if (event.target.matches("select") || event.key === " " && event.target.matches("button, [type=checkbox]")) return;
    if (event.key === " ") this.play(!this.playing);
    else if (event.key === "ArrowRight") this.seek(this.step + 1);
    else if (event.key === "ArrowLeft") this.seek(this.step - 1);
    else if (event.key === "Escape") this.select(null);
    else return;
    event.preventDefault();
  }
}

(async () => {
  const data = JSON.parse(element("data").textContent);
  const player = new Player(data, await Promise.all(data.maps.map(loadedMap)));
  await player.open(0);
  player.listen();
})().catch((error) => {
  element("heading").textContent = `This browser cannot show the replay: ${error.message}`;
  throw error;
});

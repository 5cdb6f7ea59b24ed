// The clock, the chosen vehicle, and the address that remembers them.

const REMEMBER_EVERY = 200;  // milliseconds; browsers refuse to change an address much more often

class Player {
  constructor(data, maps) {
    Object.assign(this, { data, maps, world: new World(data) });
    this.panels = new Panels((step, row) => this.seek(step, row), () => this.redraw());
    const choice = element("episode");
    choice.append(...data.episodes.map(({ title }, n) => new Option(title || `episode ${n + 1}`)));
    choice.hidden = data.episodes.length === 1;
  }

  get step() { return Math.floor(this.position); }
  get map() { return this.maps[this.episode.map.at(this.step)]; }

  async open(index, { time, step, row } = {}) {
    element("episode").selectedIndex = index;
    const episode = new Episode(await unpacked(this.data.episodes[index]), this.data);
    if (index !== element("episode").selectedIndex) return;  // another was chosen meanwhile
    Object.assign(this, { episode, index, position: Math.min(step ?? episode.stepAt(time), episode.steps - 1) });
    element("scrub").max = episode.steps - 1;
    element("tracks").parentNode.hidden = !episode.recorded;
    this.panels.open(episode);
    const usual = episode.follow ?? (episode.agents && episode.shown(0, 0) ? 0 : null);
    this.select(row === null || row < episode.count ? row : usual);
    if (this.life === null) this.world.fit(this.map); else this.world.scale = 6;
    this.play(false);
    document.body.dataset.episode = index;
  }

  // Opens what the address names, as in #episode=2&time=39.3&row=0.
  restore() {
    const given = new URLSearchParams(location.hash.slice(1));
    const whole = (name) => /^\d+$/.test(given.get(name)) ? Number(given.get(name)) : undefined;
    const index = clamp((whole("episode") ?? 1) - 1, 0, this.data.episodes.length - 1);
    const row = given.get("row") === "none" ? null : whole("row");
    return this.open(index, { time: parseFloat(given.get("time")), step: whole("step"), row });
  }

  remember() {
    const { episode, step } = this, time = +episode.time.at(step).toFixed(3);
    // Where the world restarts, a time comes more than once.
    const when = episode.stepAt(time) === step ? `time=${time}` : `step=${step}`;
    const hash = `#episode=${this.index + 1}&${when}&row=${episode.lives(this.life, step) ? this.life.row : "none"}`;
    if (location.protocol === "about:" || this.resting || hash === location.hash) return;  // the first is a notebook's frame
    history.replaceState(null, "", hash);
    this.resting = setTimeout(() => {
      this.resting = null;
      this.remember();
    }, REMEMBER_EVERY);
  }

  // A row passes from one vehicle to the next, so what is chosen is one life in it.
  select(row) {
    this.life = row === null ? null : this.episode.life(this.step, row);
    this.following = row !== null;
    this.redraw();
  }

  selectNext(way) {
    const { episode, step } = this, start = this.life?.row ?? (way > 0 ? -1 : 0);
    for (let n = 1; n <= episode.count; n++) {
      const row = (start + way * n + episode.count) % episode.count;
      if (episode.shown(step, row)) return this.select(row);
    }
  }

  pan(right, up) {
    this.following = false;
    this.world.x += right / this.world.scale;
    this.world.y += up / this.world.scale;
  }

  showAll() {
    this.following = false;
    this.world.fit(this.map);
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
    const { episode, world } = this;
    this.request = null;
    if (this.playing) {
      const seconds = Math.min(now - (this.lastFrame ?? now), 250) / 1000;  // a hidden tab waits
      const steps = seconds * Number(element("rate").value) / episode.period;
      this.position = Math.min(this.position + steps, episode.steps - 1);
      this.lastFrame = now;
      if (this.position === episode.steps - 1) this.play(false); else this.redraw();
    }
    if (this.life && !episode.lives(this.life, this.step)) {
      const row = episode.movedTo(this.life, this.step);
      if (row !== undefined) this.life = episode.life(this.step, row);
    }
    const { life } = this, isThere = episode.lives(life, this.step), follows = isThere && this.following;
    Object.assign(element("follow"), { checked: follows, disabled: !isThere });
    if (follows) {
      const { x, y } = episode.pose(this.position, life.row);
      Object.assign(world, { x, y });
    }
    const signals = isThere ? signalsOf(this.map, episode, this.step, life) : {};
    const switches = Object.fromEntries(["routes", "waypoints", "tracks"].map((id) => [id, element(id).checked]));
    world.draw(this.map, episode, this.position, isThere ? life.row : null, switches, signals);
    this.panels.draw(this.map, episode, this.step, life, signals);
    this.remember();
  }
}

(async () => {
  const data = JSON.parse(element("data").textContent);
  const player = new Player(data, await Promise.all(data.maps.map(loadedMap)));
  await player.restore();
  new Controls(player);
})().catch((error) => {
  element("heading").textContent = `This browser cannot show the replay: ${error.message}`;
  throw error;
});

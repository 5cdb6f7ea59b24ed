// Turns the pointer and the keyboard into calls on the player.

const CLICK_SLACK = 4;  // pixels that a pointer may move and still click
const PAN = 60;  // pixels for each press of a key
const ZOOM = 1.5;

class Controls {
  constructor(player) {
    Object.assign(this, { player, world: player.world, pointers: new Map(), byPointer: false });
    const { world } = player, on = (target, type, act) => target.addEventListener(type, (event) => {
      act(event);
      player.redraw();
    }, { passive: false });
    on(element("episode"), "change", (event) => player.open(event.target.selectedIndex));
    on(element("play"), "click", () => player.play(!player.playing));
    on(element("scrub"), "input", (event) => player.seek(Number(event.target.value)));
    on(element("follow"), "change", (event) => player.following = event.target.checked);
    on(element("switches"), "change", () => {});
    on(element("zoom-in"), "click", () => world.zoom(ZOOM));
    on(element("zoom-out"), "click", () => world.zoom(1 / ZOOM));
    on(element("fit"), "click", () => player.showAll());
    on(world.canvas, "wheel", (event) => {
      event.preventDefault();
      world.zoom(Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : 0.0015)), event.offsetX, event.offsetY);
    });
    on(world.canvas, "pointerdown", (event) => this.pressed(event));
    on(world.canvas, "pointerup", (event) => this.released(event));
    on(world.canvas, "pointercancel", (event) => this.pointers.delete(event.pointerId));
    world.canvas.addEventListener("pointermove", (event) => this.moved(event));
    document.addEventListener("pointerdown", () => this.byPointer = true);
    on(document, "keydown", (event) => this.typed(event));
    on(window, "hashchange", () => player.restore());
    new ResizeObserver(() => player.redraw()).observe(element("stage"));
  }

  pressed({ pointerId, offsetX, offsetY }) {
    this.world.canvas.setPointerCapture(pointerId);
    this.pointers.set(pointerId, [offsetX, offsetY]);
    this.dragged = this.pointers.size > 1;
  }

  // One pointer pans, and two pinch.
  moved({ pointerId, offsetX, offsetY }) {
    if (!this.pointers.has(pointerId)) return;
    const [left, top] = this.pointers.get(pointerId);
    if (!this.dragged && Math.hypot(offsetX - left, offsetY - top) < CLICK_SLACK) return;
    this.dragged = true;
    this.pointers.set(pointerId, [offsetX, offsetY]);
    const other = [...this.pointers].find(([id]) => id !== pointerId)?.[1];
    if (other) {
      const reach = (x, y) => Math.hypot(x - other[0], y - other[1]) || 1;
      this.world.zoom(reach(offsetX, offsetY) / reach(left, top), ...other);
    } else {
      this.player.pan(left - offsetX, offsetY - top);
    }
    this.player.redraw();
  }

  released({ pointerId, offsetX, offsetY }) {
    const { player } = this;
    if (this.pointers.delete(pointerId) && !this.dragged) {
      player.select(this.world.vehicleAt(player.episode, player.position, offsetX, offsetY));
    }
  }

  // A control keeps its own keys only if the keyboard was used to reach it.
  typed(event) {
    const { key, target, shiftKey } = event, { player, world } = this;
    if (key === "Tab") this.byPointer = false;
    if (event.altKey || event.ctrlKey || event.metaKey) return;
    const isOwn = target.matches("select") || key === " " && target.matches("button, summary, [type=checkbox]");
    if (isOwn && !this.byPointer) return;
    const act = {
      " ": () => player.play(!player.playing),
      arrowright: () => shiftKey ? player.pan(PAN, 0) : player.seek(player.step + 1),
      arrowleft: () => shiftKey ? player.pan(-PAN, 0) : player.seek(player.step - 1),
      arrowup: shiftKey && (() => player.pan(0, PAN)),
      arrowdown: shiftKey && (() => player.pan(0, -PAN)),
      home: () => player.seek(0),
      end: () => player.seek(Infinity),
      n: () => player.selectNext(1),
      p: () => player.selectNext(-1),
      f: () => player.following = !player.following,
      m: () => player.showAll(),
      "+": () => world.zoom(ZOOM),
      "=": () => world.zoom(ZOOM),
      "-": () => world.zoom(1 / ZOOM),
      escape: () => player.select(null),
    }[key.toLowerCase()];
    if (!act) return;
    if (isOwn) target.blur();  // or it would act on the key as well
    event.preventDefault();
    act();
  }
}

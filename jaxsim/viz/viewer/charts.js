// One vehicle's speed, action and reward over its life.

const MOST_PARTS = 6;  // of an action; a trajectory has dozens
const fixed = (value) => (+value.toFixed(2)).toFixed(2);  // with no minus before a zero

function seriesOf(episode, row) {
  const { vehicles, outcomes } = episode, group = episode.groupOf(row);
  const field = (name, unit) => ({
    name, at: (step) => vehicles[name].at(step, row), text: (value) => `${fixed(value)} ${unit}`,
  });
  const series = [field("speed", "m/s")];
  if (group?.actions) {
    group.parts.slice(0, MOST_PARTS).forEach((name, part) => series.push({
      name: `action: ${name}`,
      labels: group.labels[part],
      led: true,  // it led to this step, so a vehicle's first has none
      at: (step) => group.actions.at(step, row - group.first, part),
      text: (value) => part >= group.branches.length ? fixed(value)
        : group.labels[part]?.[value] ?? `choice ${value}`,
    }));
  } else {
    series.push(field("acceleration", "m/s²"), field("steering", "rad"));
  }
  if (group && outcomes) {
    series.push({
      name: "reward",
      spiky: true,  // a goal or a crash would flatten all the rest
      at: (step) => outcomes.reward.at(step, row),
      text: fixed,
    });
  }
  return series;
}

// Its words lie around the plot as text, so they can wrap, and cover nothing.
class Chart {
  constructor(series, { first, last }, onSeek) {
    Object.assign(this, { series, first, last, canvas: made("canvas"), figure: made("figure"), now: made("output") });
    this.values = Array.from({ length: last - first + 1 }, (_, n) => series.led && !n ? NaN : series.at(first + n));
    const known = this.values.filter(Number.isFinite);
    this.low = known.reduce((a, b) => Math.min(a, b), 0);
    this.high = known.reduce((a, b) => Math.max(a, b), this.low + 0.01);

    const { canvas } = this, caption = made("figcaption"), axis = made("div");
    caption.append(made("span", spoken(series.name)), this.now);
    axis.append(...[this.high, this.low].map((end) => made("span", series.labels?.[end] ?? `${+end.toPrecision(3)}`)));
    this.figure.append(caption, axis, canvas);
    canvas.setAttribute("role", "img");
    canvas.onpointerdown = canvas.onpointermove = (event) => {
      if (event.type === "pointerdown") canvas.setPointerCapture(event.pointerId);
      if (event.buttons) onSeek(Math.round(first + (last - first) * clamp(event.offsetX / canvas.clientWidth, 0, 1)));
    };
  }

  draw(step) {
    const context = cleared(this.canvas), { clientWidth: width, clientHeight: height } = this.canvas;
    const left = (n) => 1 + (width - 2) * n / Math.max(this.last - this.first, 1);
    const scaled = this.series.spiky ? Math.asinh : Number, low = scaled(this.low), high = scaled(this.high);
    const top = (value) => height - 2 - (height - 4) * (scaled(value) - low) / (high - low);
    context.fillStyle = "#c8c8c8";
    context.fillRect(0, top(0), width, 1);
    context.beginPath();
    this.values.forEach((value, n) => context.lineTo(left(n), top(value)));
    context.strokeStyle = "#2468c8";
    context.stroke();

    const value = this.values[step - this.first], now = Number.isFinite(value) ? this.series.text(value) : "–";
    context.fillStyle = "#1e1e1e";
    if (value !== undefined) context.fillRect(left(step - this.first) - 0.5, 0, 1, height);
    this.now.textContent = now;
    this.canvas.setAttribute("aria-label", `${this.series.name} ${now}`);
  }
}

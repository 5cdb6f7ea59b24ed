// Unpacks what page_data.py wrote.

const element = (id) => document.getElementById(id);
const rgb = (colour) => `rgb(${colour})`;
const clamp = (value, low, high) => Math.min(Math.max(value, low), high);

class Table {
  constructor(values, shape) {
    this.values = values;
    this.shape = shape;
  }

  at(...indices) {
    return this.values[indices.reduce((place, index, axis) => place * this.shape[axis] + index)];
  }
}

async function inflated(text) {
  const bytes = Uint8Array.from(atob(text), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

async function unpackedTable({ packed, shape, unit }) {
  const bytes = await inflated(packed);
  const count = bytes.length / 4, row = count / shape[0], numbers = new Int32Array(count);
  for (let i = 0; i < count; i++) {
    const change = bytes[i] | bytes[count + i] << 8 | bytes[2 * count + i] << 16 | bytes[3 * count + i] << 24;
    numbers[i] = change + (i < row ? 0 : numbers[i - row]);
  }
  if (unit === 1) return new Table(numbers, shape);
  const floats = new Float32Array(numbers.buffer);
  if (unit !== null) for (let i = 0; i < count; i++) floats[i] = numbers[i] * unit;
  return new Table(floats, shape);
}

async function unpacked(data) {
  if (data === null || typeof data !== "object") return data;
  if (Array.isArray(data)) return Promise.all(data.map(unpacked));
  if ("packed" in data) return unpackedTable(data);
  return Object.fromEntries(await unpacked(Object.entries(data)));
}

// One of a set of lines, as x, y, x, y...
function lineOf({ points, ends }, index) {
  return points.values.subarray(index ? 2 * ends.at(index - 1) : 0, 2 * ends.at(index));
}

// Lines `first` to `last` as one path, with the box around it.
function shapeOf(lines, first, last) {
  const path = new Path2D(), box = [Infinity, Infinity, -Infinity, -Infinity];
  for (let index = first; index < last; index++) {
    const line = lineOf(lines, index);
    for (let i = 0; i < line.length; i += 2) {
      const x = line[i], y = line[i + 1];
      if (i) path.lineTo(x, y); else path.moveTo(x, y);
      box[0] = Math.min(box[0], x); box[1] = Math.min(box[1], y);
      box[2] = Math.max(box[2], x); box[3] = Math.max(box[3], y);
    }
  }
  return { path, box };
}

async function loadedMap(data) {
  const map = await unpacked(data);
  for (const [name, layer] of Object.entries(map.layers)) {
    map.layers[name] = layer.tiles.map((end, tile) => shapeOf(layer, layer.tiles[tile - 1] ?? 0, end));
  }
  const { lamps } = map;
  map.lamps = lamps.links.map(([signal, link], n) => ({ signal, link, ...shapeOf(lamps, n, n + 1) }));
  return map;
}

class Episode {
  constructor(data, { events, kinds }) {
    Object.assign(this, data, { kinds });
    [this.steps, this.count] = this.vehicles.x.shape;
    this.onsets = [];  // an event is listed on the step that it begins
    for (let step = 0; step < this.steps && this.outcomes; step++) {
      for (let row = 0; row < this.agents; row++) {
        const before = this.continues(step - 1, row) ? this.outcomes.events.at(step - 1, row) : 0;
        const begun = this.outcomes.events.at(step, row) & ~before;
        events.forEach((name, bit) => begun >> bit & 1 && this.onsets.push({ step, row, name }));
      }
    }
  }

  shown(step, row) {
    return Boolean(this.vehicles.present.at(step, row) || this.vehicles.active.at(step, row));
  }

  // Whether the same vehicle is in this row on this step and the next.
  continues(step, row) {
    const { id } = this.vehicles;
    return step >= 0 && step + 1 < this.steps && this.shown(step, row) && this.shown(step + 1, row)
      && id.at(step, row) === id.at(step + 1, row);
  }

  // The first and last steps of the vehicle that is in this row, or last was, or next will be.
  life(step, row) {
    let first = step;
    while (first > 0 && !this.shown(first, row)) first--;
    while (first < this.steps - 1 && !this.shown(first, row)) first++;
    let last = first;
    while (this.continues(first - 1, row)) first--;
    while (this.continues(last, row)) last++;
    return [first, last];
  }

  // `position` is a step with a fraction.
  pose(position, row) {
    const step = Math.floor(position), part = this.continues(step, row) ? position - step : 0;
    const { x, y, heading } = this.vehicles, next = part ? step + 1 : step;
    const between = (field) => field.at(step, row) + part * (field.at(next, row) - field.at(step, row));
    const turn = heading.at(next, row) - heading.at(step, row);
    const shortest = turn - 2 * Math.PI * Math.round(turn / (2 * Math.PI));
    return { x: between(x), y: between(y), heading: heading.at(step, row) + part * shortest };
  }

  groupOf(row) {
    return row < this.agents ? this.groups.findLast((group) => group.first <= row) : undefined;
  }

  nameOf(step, row) {
    const group = this.groupOf(row);
    if (!group) return `${this.kinds[this.vehicles.kind.at(step, row)]} ${row}`;
    return group.name === null ? `agent ${row}` : `agent ${row} (${group.name})`;
  }
}

"use strict";
// What fills the buffers: how full each kernel makes each, and its tiles. Every chart is scaled to the capacity.

const SPACES = {
  Vec: "the vector core's buffer",
  Mat: "the cube's L1",
  Left: "the cube's left operands",
  Right: "the cube's right operands",
  Acc: "the cube's accumulators",
};
const TILE_HEIGHT = 20;

const measuredKernels = kernels.filter((kernel) => Object.keys(kernel.buffers).length);
const fullestKernel = greatest(measuredKernels, fullnessOf);
const levelOfShare = (share) => (share > 1 ? "error" : null);
const fullnessMeter = (buffer) => element("span", { class: levelOfShare(shareOf(buffer)) }, meter(shareOf(buffer)));

/** Tiles that share addresses lie above each other, the largest on top. */
function mapOf({ tiles, bytes: used }, capacity) {
  const whole = Math.max(capacity, used);
  const names = [...new Set(tiles.map((tile) => tile.name))];
  const colourOfTile = (tile) => colourOf(names.indexOf(tile.name));
  const rows = [];
  const buttons = [...tiles]
    .sort((a, b) => b.size - a.size)
    .map((tile) => {
      const isClear = (other) =>
        other.address + other.size <= tile.address || tile.address + tile.size <= other.address;
      if (!rows.some((row) => row.every(isClear))) rows.push([]);
      const row = rows.findIndex((one) => one.every(isClear));
      rows[row].push(tile);
      const place = places[tile.place];
      const [left, width] = [tile.address, tile.size].map((count) => (100 * count) / whole);
      const style = `left: ${left}%; width: ${width}%; top: ${row * TILE_HEIGHT}px; background: ${colourOfTile(tile)}`;
      const about = () => [
        tile.name,
        `${bytes(tile.size)}, ${percent(tile.size / capacity)} of the buffer`,
        place?.name,
      ];
      return element(
        "button",
        { style, tabindex: -1, click: () => place && showPlace(place), ...tooltipOf(about) },
        tile.name,
      );
    });
  const excess =
    used > capacity && element("div", { class: "excess", style: `width: ${100 - (100 * capacity) / whole}%` });
  const end = used > capacity ? `${bytes(used - capacity)} too many` : `capacity ${bytes(capacity)}`;
  const entry = ([tile, ...copies]) => {
    const size = ` ${copies.length ? `${copies.length + 1} × ` : ""}${bytes(tile.size)}`;
    const label = [swatch(colourOfTile(tile)), element("code", {}, tile.name), size];
    return element("span", {}, label, " ", placeLink(places[tile.place]));
  };
  const largestFirst = [...tiles].sort((a, b) => b.size - a.size);
  const alike = grouped(largestFirst, (tile) => JSON.stringify([tile.name, tile.size, tile.place]));
  const list = element("div", { class: "list" }, [...alike.values()].map(entry));
  return [
    element("div", { class: "map", style: `height: ${rows.length * TILE_HEIGHT + 2}px` }, buttons, excess),
    element("div", { class: "scale" }, element("span", {}, "0"), element("span", {}, end)),
    alike.size > 8 ? element("details", {}, element("summary", {}, `all ${tiles.length} tiles`), list) : list,
  ];
}

function bufferSection(space, buffer) {
  const { placed, needed, capacity } = buffer;
  const figure = `${decimal(useOf(buffer).bytes)} of ${bytes(capacity)} (${percent(shareOf(buffer))})`;
  const atPeak = needed && `It needs at least ${bytes(needed.bytes)}, for the tiles that are live at its peak`;
  return [
    element(
      "h3",
      {},
      `${space}: `,
      element("span", { class: levelOfShare(shareOf(buffer)) }, figure),
      " ",
      faint(SPACES[space]),
    ),
    placed && mapOf(placed, capacity),
    needed &&
      needed.bytes !== placed?.bytes && [element("p", { class: "faint" }, `${atPeak}:`), mapOf(needed, capacity)],
  ];
}

function showBuffers() {
  const kernel = selection.kernels[0] ?? fullestKernel;
  if (!kernel) return;
  const sections = Object.entries(kernel.buffers).sort(([, a], [, b]) => shareOf(b) - shareOf(a));
  const none = !sections.length && element("p", { class: "faint" }, "It has no tiles, or they could not be measured.");
  const heading = element(
    "h2",
    {},
    swatch(kernel.colour),
    kernel.name,
    !selection.kernels.length && faint(" is the fullest"),
  );
  fill(
    byId("buffer-maps"),
    heading,
    none,
    sections.map(([space, buffer]) => bufferSection(space, buffer)),
  );
}

function buildBuffers() {
  const meaning = estimate
    ? "Where the compiler puts the tiles, with the copies of pipelined loops. Tiles above each other take turns."
    : "The least that each kernel needs. Pipelined loops take more where there is room.";
  fill(byId("buffers-are"), measuredKernels.length ? meaning : "No kernel's buffers have been measured.");
  const spaces = [
    ...new Set([...Object.keys(SPACES), ...measuredKernels.flatMap((kernel) => Object.keys(kernel.buffers))]),
  ];
  const column = (space) => ({
    title: space,
    hint: SPACES[space],
    value: (kernel) => shareOf(kernel.buffers[space]),
    cell: (kernel) => kernel.buffers[space] && fullnessMeter(kernel.buffers[space]),
  });
  const used = spaces.filter((space) => measuredKernels.some((kernel) => kernel.buffers[space]));
  const fullest = { title: "fullest", value: fullnessOf, cell: (kernel) => percent(fullnessOf(kernel)) };
  const options = { sortedBy: 1, choose: (kernel) => select({ kernel }) };
  const mark = sortableTable(
    byId("buffer-table"),
    [KERNEL_COLUMN, fullest, ...used.map(column)],
    measuredKernels,
    options,
  );
  onSelection(() => {
    mark(selection.kernels);
    showBuffers();
  });
}

"use strict";
// Search: kernels, findings, tiles, launches by their line, and a task by its number, as in #12.

const MOST_MATCHES = 40;

/** Each entry has a `text`, says `what` it is, and names what is `chosen` by it and perhaps the `tab` that shows it. */
function searchable() {
  const tilesOf = (kernel) => {
    const tiles = Object.values(kernel.buffers).flatMap((buffer) => useOf(buffer).tiles);
    return [...new Map(tiles.map((tile) => [tile.name, tile])).values()].map((tile) => ({
      text: `${tile.name} in ${kernel.name}`,
      key: tile.name,
      what: "tile",
      chosen: { kernel, place: places[tile.place] },
      tab: "buffers",
    }));
  };
  return [
    ...kernels.map((kernel) => ({ text: kernel.name, what: "kernel", chosen: { kernel } })),
    ...findings.map((finding) => ({ text: finding.message, what: finding.kind, chosen: { finding }, tab: "wrong" })),
    ...launches
      .filter(({ place }) => place)
      .map((launch) => ({ text: launch.place.name, what: "launch", chosen: { launch } })),
    ...kernels.flatMap(tilesOf),
  ];
}

function matchesOf(query, entries) {
  const task = /^#\d+$/.test(query) && tasks[Number(query.slice(1))];
  if (task) return [{ text: `${task.kernel.name} #${task.number}`, what: "task", chosen: { task }, tab: "time" }];
  const keyOf = (entry) => (entry.key ?? entry.text).toLowerCase();
  const isExact = (entry) => entry.what === "kernel" && keyOf(entry) === query;
  return entries.filter((entry) => keyOf(entry).includes(query)).sort((a, b) => isExact(b) - isExact(a));
}

function buildSearch() {
  const [input, list, entries] = [byId("search"), byId("matches"), searchable()];
  let matches = [];
  let current = 0;

  function go({ chosen, tab }) {
    input.blur();
    if (tab) questions.show(tab);
    select(chosen);
  }

  function show() {
    const query = input.value.trim().toLowerCase();
    const all = query ? matchesOf(query, entries) : [];
    matches = all.slice(0, MOST_MATCHES);
    const option = (match, n) =>
      element(
        "div",
        { role: "option", "aria-selected": n === current, mousedown: () => go(match) },
        match.text,
        faint(match.what),
      );
    const rest =
      all.length > matches.length
        ? `and ${decimal(all.length - matches.length)} more`
        : !all.length && "Nothing matches.";
    fill(list, matches.map(option), rest && element("div", { class: "faint" }, rest));
    list.hidden = !query || document.activeElement !== input;
    input.setAttribute("aria-expanded", !list.hidden);
    list.children[current]?.scrollIntoView({ block: "nearest" });
  }

  for (const name of ["input", "focus", "blur"]) {
    input.addEventListener(name, () => {
      current = 0;
      show();
    });
  }
  input.addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (step) {
      event.preventDefault();
      current = clamp(current + step, 0, matches.length - 1);
      show();
    } else if (event.key === "Enter" && !event.isComposing && matches[current]) go(matches[current]);
    else if (event.key === "Escape") input.blur();
  });
}

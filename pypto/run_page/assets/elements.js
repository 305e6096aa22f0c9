"use strict";
// Building blocks. Every string becomes a text node, so the user's text is never read as markup.

const byId = (id) => document.getElementById(id);
const clamp = (value, least, most) => Math.max(least, Math.min(most, value));
const sum = (items, of) => items.reduce((total, item) => total + of(item), 0);
const greatest = (items, of) => items.reduce((best, item) => (of(item) > of(best) ? item : best), items[0]);
const present = (children) => children.flat(Infinity).filter((child) => child || child === 0);

function grouped(items, keyOf) {
  const groups = new Map(items.map((item) => [keyOf(item), []]));
  for (const item of items) groups.get(keyOf(item)).push(item);
  return groups;
}

/** An attribute that is a function listens for the event of its name. Children that are null or false are left out. */
function furnished(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") node.addEventListener(name, value);
    else if (value != null) node.setAttribute(name, value);
  }
  for (const child of present(children)) node.append(child);
  return node;
}

const element = (tag, attributes = {}, ...children) => furnished(document.createElement(tag), attributes, children);
const shape = (tag, attributes = {}, ...children) =>
  furnished(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

function fill(node, ...children) {
  node.replaceChildren();
  furnished(node, {}, children);
}

const faint = (...children) => element("span", { class: "faint" }, children);
const tool = (label, click, title) => element("button", { class: "tool", click, title }, label);
const gap = () => element("span", { class: "gap" });
const swatch = (colour) => element("i", { class: "swatch", style: `background: ${colour}` });

/** It acts alone, and not the card or the row around it as well. */
function link(label, action) {
  const click = (event) => {
    event.stopPropagation();
    action();
  };
  return element("button", { class: "link", click }, label);
}

/** The attributes that let a card or a row be chosen by the pointer or by the keyboard. */
function choosable(action) {
  const keydown = (event) => {
    if (event.target !== event.currentTarget || !["Enter", " "].includes(event.key)) return;
    event.preventDefault();
    action();
  };
  return { tabindex: 0, click: action, keydown };
}

function meter(share, label = percent(share)) {
  const bar = element("i", { style: `width: ${clamp(share, 0, 1) * 100}%` });
  return [element("span", { class: "meter" }, bar), element("span", { class: "figure" }, label)];
}

/** From pairs of a name and its value. A pair that is null or false is left out. */
function facts(...pairs) {
  const rows = pairs.filter(Boolean).map(([name, value]) => [element("dt", {}, name), element("dd", {}, value)]);
  return element("dl", { class: "facts" }, rows);
}

/** A message of ours, in which code stands between backticks. */
const prose = (text) => text.split("`").map((part, n) => (n % 2 ? element("code", {}, part) : part));

const decimal = (value, digits = 0) =>
  value.toLocaleString("en", { minimumFractionDigits: digits, maximumFractionDigits: digits });
const counted = (count, noun) => `${decimal(count)} ${noun}${count === 1 ? "" : "s"}`;
const percent = (share) => (share > 0 && share < 0.001 ? "<0.1%" : `${decimal(share * 100, 1)}%`);
const micros = (time) => `${decimal(time, time >= 10 ? 1 : time >= 1 ? 2 : 3)} µs`;
const bytes = (count) => `${decimal(count)} B`;

/** Neighbours get distant hues. Dark text can be read on each, in both themes. */
const colourOf = (number) => `hsl(${Math.round(205 + number * 137.508) % 360} 62% ${[73, 68, 79][number % 3]}%)`;

/** It floats, so that nothing moves under the pointer. Without lines, it is hidden. */
function showTooltip(event, lines) {
  const tip = byId("tooltip");
  tip.hidden = !lines;
  if (!lines) return;
  fill(
    tip,
    lines.filter(Boolean).map((line, n) => element("div", {}, n ? line : element("b", {}, line))),
  );
  const above = event.clientY + 18 + tip.offsetHeight > innerHeight;
  tip.style.left = `${Math.max(0, Math.min(event.clientX + 14, innerWidth - tip.offsetWidth - 4))}px`;
  tip.style.top = `${above ? event.clientY - tip.offsetHeight - 8 : event.clientY + 18}px`;
}

const tooltipOf = (lines) => ({
  pointermove: (event) => showTooltip(event, lines()),
  pointerleave: () => showTooltip(),
});

/** Calls `move(dx, dy, event)` while the pointer drags, and then `end()`. A drag is no click. */
function onDrag(node, { start = () => {}, move, end = () => {} }) {
  let last = null;
  let isDragging = false;
  node.addEventListener("pointerdown", (event) => {
    last = event.button === 0 ? event : null;
    isDragging = false;
  });
  node.addEventListener("pointermove", (event) => {
    if (!last || !event.buttons) return;
    const [dx, dy] = [event.clientX - last.clientX, event.clientY - last.clientY];
    if (!isDragging && Math.hypot(dx, dy) < 4) return;
    if (!isDragging) {
      node.setPointerCapture(event.pointerId);
      start(last);
    }
    [isDragging, last] = [true, event];
    showTooltip();
    move(dx, dy, event);
  });
  node.addEventListener("pointerup", () => {
    if (isDragging) end();
    last = null;
  });
  const swallow = (event) => isDragging && event.detail && event.stopImmediatePropagation();
  node.addEventListener("click", swallow, { capture: true });
}

/** By how much one turn of the wheel, or a pinch, zooms in. */
const wheelZoom = (event) => Math.exp(-event.deltaY * (event.deltaMode ? 0.05 : event.ctrlKey ? 0.01 : 0.002));

/**
 * A table that a click on a heading sorts. A column has a `title`, the `value(item)` to sort by, and its `cell(item)`.
 * Returns a function that marks the rows of some items.
 */
function sortableTable(container, columns, items, { sortedBy, choose }) {
  const row = (item) =>
    element(
      "tr",
      choosable(() => choose(item)),
      columns.map((c) => element("td", {}, c.cell(item))),
    );
  const rows = new Map(items.map((item) => [item, row(item)]));
  const body = element("tbody");
  const heads = columns.map((column, n) =>
    element("th", { title: column.hint }, element("button", { click: () => sort(n) }, column.title)),
  );
  function sort(n) {
    const before = heads[n].getAttribute("aria-sort");
    const rising = before ? before === "descending" : n === 0;
    const { value } = columns[n];
    const order = (a, b) => (rising ? 1 : -1) * ((value(a) > value(b)) - (value(a) < value(b)));
    heads.forEach((head) => head.removeAttribute("aria-sort"));
    heads[n].setAttribute("aria-sort", rising ? "ascending" : "descending");
    fill(
      body,
      [...items].sort(order).map((item) => rows.get(item)),
    );
  }
  fill(container, element("table", {}, element("thead", {}, element("tr", {}, heads)), body));
  sort(sortedBy);
  return (chosen) => {
    for (const [item, node] of rows) node.classList.toggle("chosen", chosen.includes(item));
    rows.get(chosen[0])?.scrollIntoView({ block: "nearest" });
  };
}

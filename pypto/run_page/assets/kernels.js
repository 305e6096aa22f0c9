"use strict";
// The drawer under the timeline: the totals of each kernel, the advice, and the pipes.

const meanBlockOf = (kernel) => kernel.blockTime / (kernel.blockCount || 1);

const KERNEL_COLUMN = { title: "kernel", value: (k) => k.name, cell: (k) => [swatch(k.colour), k.name] };
const numberColumn = (title, value, digits, hint) => ({ title, hint, value, cell: (k) => decimal(value(k), digits) });

function kernelColumns() {
  const counts = [
    KERNEL_COLUMN,
    numberColumn("tasks", (k) => k.tasks.length),
    numberColumn("blocks", (k) => k.blockCount),
  ];
  if (!estimate) return counts;
  return [
    ...counts,
    numberColumn("µs a block", meanBlockOf, 2, "The mean of its blocks"),
    numberColumn("µs in all", (k) => k.blockTime, 1, "All its blocks, added up over the cores"),
    {
      title: "of the critical path",
      hint: "Its tasks' part of the chain that bounds the run, from when each is ready",
      value: (k) => k.pathTime,
      cell: (k) => (k.pathTime ? meter(k.pathTime / runLength) : faint("–")),
    },
    { title: "bound by", value: (k) => k.bound, cell: (k) => k.bound },
  ];
}

function adviceCard(tip) {
  const gain = `up to ${micros(tip.gain)} (${percent(tip.gain / estimate.microseconds)})`;
  return element(
    "article",
    { class: "card", "data-level": "advice", ...choosable(() => select({ tip })) },
    element(
      "p",
      {},
      element("span", { class: "badge good" }, tip.kind),
      element("b", {}, gain),
      " in ",
      tip.kernel?.name,
    ),
    element("p", {}, tip.place && [link(tip.place.name, () => select({ tip })), " "], prose(tip.text)),
  );
}

const drawer = new Tabs(
  byId("drawer-tabs"),
  {
    kernels: { label: "Kernels", panels: ["kernels"] },
    advice: { label: `Advice (${advice.length})`, panels: ["advice"] },
    pipes: { label: "Pipes", panels: ["pipes"] },
  },
  "tool",
);

function buildDrawer() {
  const launched = kernels.filter((kernel) => kernel.tasks.length).sort((a, b) => b.blockTime - a.blockTime);
  const choose = (kernel) => select({ kernel });
  const mark = sortableTable(byId("kernels"), kernelColumns(), launched, { sortedBy: estimate ? 5 : 1, choose });
  onSelection(() => mark(selection.kernels));
  const caveat = advice.length
    ? "Each gain is an estimate, if nothing else changes."
    : "The estimator has no advice for this run.";
  fill(byId("advice"), element("p", { class: "faint" }, caveat), advice.map(adviceCard));
  byId("drawer-tabs").hidden = !estimate;
  drawer.show("kernels");
}

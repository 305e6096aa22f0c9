"use strict";
// Where the time goes: the blocks on the chip's cores, or the tasks by kernel. A bar is a block, or a whole task.

const ROW_HEIGHT = 18;
const taskOf = (bar) => bar.task ?? bar;
const byStart = (bars) => [...bars].sort((a, b) => a.start - b.start);
const lengthText = (length) => (estimate ? micros(length) : counted(Math.round(length), "step"));
const coresOf = (block) => block.cores.map((core) => estimate.cores[core].name).join(", ");

/** The cubes and the vector cores, each with the blocks of every core up to the last one that is used. */
function coreGroups() {
  const onCore = estimate.cores.map(() => []);
  for (const block of blocks) for (const core of block.cores) onCore[core].push(block);
  const cores = onCore.map((own, core) => ({ ...estimate.cores[core], bars: byStart(own) }));
  return [...grouped(cores, (core) => core.kind)].map(([kind, all]) => ({
    name: `${kind} cores`,
    used: `${all.filter((core) => core.bars.length).length} of ${all.length} used`,
    busy: sum(all, (core) => sum(core.bars, lengthOf)) / (all.length * runLength || 1),
    rows: all.slice(0, all.findLastIndex((core) => core.bars.length) + 1),
  }));
}

const groups = estimate ? coreGroups() : [];
const pathRows = estimate ? [{ name: "critical path", height: 24, bars: criticalPath, isChain: true }] : [];

/** Tasks that run together get rows of their own. Past a few, they overlap in the last. */
function rowsOfKernel(kernel) {
  const MOST_ROWS = 4;
  const rows = [];
  for (const task of byStart(kernel.tasks)) {
    const free = rows.find((bars) => bars.at(-1).end <= task.start) ?? rows[MOST_ROWS - 1];
    if (free) free.push(task);
    else rows.push([task]);
  }
  return rows.map((bars, n) => ({ name: n ? "" : kernel.name, height: ROW_HEIGHT, bars, kernel }));
}

const kernelRows = kernels
  .filter((kernel) => kernel.tasks.length)
  .map(rowsOfKernel)
  .sort(([a], [b]) => a.bars[0].start - b.bars[0].start)
  .flat();

function coreRows(height) {
  const room = height - pathRows[0].height - groups.length * ROW_HEIGHT - 2;
  const rowHeight = clamp(room / sum(groups, (group) => group.rows.length), 3, ROW_HEIGHT);
  const rows = groups.flatMap(({ name, used, busy, rows: own }) => [
    { name: `${name}: ${used}, ${percent(busy)} busy`, height: ROW_HEIGHT, isHeading: true },
    ...own.map((row) => ({ ...row, height: rowHeight })),
  ]);
  return [...pathRows, ...rows];
}

const GROUPINGS = {
  "By core": coreRows,
  "By core, tall": () => coreRows(Infinity),
  "By kernel": () => [...pathRows, ...kernelRows],
};

/** The bar at which a task starts or ends. */
function edgeBar(task, side) {
  const block = greatest(task.blocks, (one) => (side === "start" ? -one.start : one.end));
  return timeline.find((bar) => bar === block || bar === task);
}

/** To the selected task from those that it waits for. Finding their bars takes too long for every frame. */
let knownArrows = {};

const timeline = new Tracks(byId("timeline"), {
  description: "Timeline. W and S zoom, A and D pan, and the arrows select.",
  unit: estimate ? "µs, estimated" : "steps, not times",
  leastSpan: estimate ? 0.02 : 2,
  leastTick: estimate ? 0 : 1,
  lengthText,
  colour: (bar) => taskOf(bar).kernel.colour,
  label: (bar) => taskOf(bar).kernel.name,
  state(bar) {
    const task = taskOf(bar);
    if (selection.block && bar.task ? bar === selection.block : selection.tasks.includes(task)) return "chosen";
    if (task.isFaulty) return "faulty";
    if (selection.launch) return task.launch === selection.launch ? "plain" : "dim";
    return selection.kernels.length && !selection.kernels.includes(task.kernel) ? "dim" : "plain";
  },
  tooltip(bar, row) {
    const task = taskOf(bar);
    const others = row.kernel
      ? row.kernel.tasks.filter((one) => one.start < bar.end && bar.start < one.end).length - 1
      : 0;
    return [
      `${task.kernel.name} #${task.number}`,
      estimate ? `${micros(lengthOf(bar))}, from ${micros(bar.start)}` : `step ${decimal(bar.start)}`,
      bar.task ? `block ${bar.index} of ${task.blockCount}, on ${coresOf(bar)}` : counted(task.blockCount, "block"),
      row.isChain && task.start > task.ready && `it was ready ${micros(task.start - task.ready)} before it started`,
      others > 0 && `beside ${counted(others, "other task")} of this kernel`,
    ];
  },
  choose(bar, row) {
    select(bar?.task ? { block: bar } : bar ? { task: bar } : { kernel: row?.kernel }, "timeline");
    if (bar && estimate) drawer.show("pipes");
  },
  selectedStretch() {
    const own = selection.tasks.length ? selection.tasks : selection.launches.flatMap((launch) => launch.tasks);
    return own.length
      ? { start: greatest(own, (task) => -task.start).start, end: greatest(own, (task) => task.end).end }
      : null;
  },
  arrows() {
    const { task } = selection;
    if (knownArrows.task !== task || knownArrows.rows !== timeline.rows) {
      const pairs = task ? waitsOf(task).map((earlier) => [edgeBar(earlier, "end"), edgeBar(task, "start")]) : [];
      knownArrows = { task, rows: timeline.rows, pairs: pairs.filter(([from, to]) => from && to) };
    }
    return knownArrows.pairs;
  },
});

function whatTheTimesAre() {
  if (estimate) {
    const headline = `An estimate for ${estimate.chip}: ${micros(estimate.microseconds)}. `;
    return [
      element("b", {}, headline),
      `It comes from a model, not from the chip: ${estimate.accuracy.replace(/\.$/, "")}.`,
    ];
  }
  const place = whyNoEstimate.notes[0]?.place;
  const steps =
    "The chart shows no times: each task takes one step, and starts when those that it waits for have ended.";
  const ranks =
    run.rank != null &&
    " It has the first dispatch of this program on this rank, and leaves out waits for other ranks.";
  return [
    element(
      "p",
      {},
      element("b", {}, "There is no estimate: "),
      prose(whyNoEstimate.message),
      place && [" (", placeLink(place), ")"],
      ".",
    ),
    element("p", {}, tasks.length ? [steps, ranks] : "No task has run."),
  ];
}

function stepAlongPath(step) {
  const next = selection.task?.pathIndex + step;
  const task = Number.isNaN(next) ? criticalPath.at(Math.min(0, step)) : criticalPath[next];
  if (task) select({ task });
}

function buildTimeline() {
  const names = estimate ? Object.keys(GROUPINGS) : ["By kernel"];
  const buttons = names.map((name) => tool(name, () => group(name)));
  function group(name) {
    buttons.forEach((button, n) => button.setAttribute("aria-pressed", names[n] === name));
    timeline.show(GROUPINGS[name], runLength);
  }
  fill(byId("times-are"), whatTheTimesAre());
  const hint = faint("Wheel or W S zooms, drag or A D pans", estimate && ", a click opens a block's pipes");
  fill(byId("timeline-tools"), estimate && buttons, hint, gap(), zoomTools(timeline));
  group(names[0]);
  onSelection((origin) => {
    const first = selection.tasks[0] ?? selection.launches[0]?.tasks[0];
    const found = origin !== "timeline" && first && edgeBar(first, "start");
    if (found) timeline.reveal(found);
    timeline.redraw();
  });
}

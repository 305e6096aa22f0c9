"use strict";
// One block, opened into the pipes of its cores. A bar is an instruction, or several that follow each other.

const WORK_COLOURS = { cube: 3, vector: 0, loads: 2, stores: 4, scalar: 6 };
let chosenStep = null;

const pipeTracks = new Tracks(byId("pipe-tracks"), {
  description: "Pipes of a block. W and S zoom, A and D pan, and the arrows select.",
  unit: "µs, estimated",
  leastSpan: 0.002,
  lengthText: micros,
  colour: (step) => colourOf(WORK_COLOURS[step.work] ?? 1),
  label: (step) => step.name,
  state: (step) => (step === chosenStep ? "chosen" : chosenStep && step.place !== chosenStep.place ? "dim" : "plain"),
  tooltip: (step) => [
    step.count > 1 ? `${step.count} instructions, of which the longest is ${step.name}` : step.name,
    `${micros(lengthOf(step))}, from ${micros(step.start)}`,
    step.place && [step.place.name, " ", element("code", {}, step.place.file.lines[step.place.line - 1]?.trim())],
  ],
  choose(step) {
    chosenStep = step;
    if (step?.place) showPlace(step.place);
    pipeTracks.redraw();
  },
  selectedStretch: () => chosenStep,
});

/** The block whose pipes stand for the selection, and how the page is to call it. */
function openedBlock() {
  const {
    block,
    task,
    kernels: [kernel],
  } = selection;
  if (block?.pipes) return [block, `Block ${block.index}`];
  const longestKept = (own) =>
    greatest(
      own.filter((one) => one.pipes),
      lengthOf,
    );
  const ofTask = !block && task && longestKept(task.blocks);
  if (ofTask) return [ofTask, `Block ${ofTask.index}`];
  const ofKernel = kernel && longestKept(kernel.tasks.flatMap((one) => one.blocks));
  return [ofKernel, `${task ? "This block's pipes were not kept. Instead, block" : "Block"} ${ofKernel?.index}`];
}

function showPipes() {
  const [block, title] = openedBlock();
  chosenStep = null;
  byId("pipe-tracks").hidden = !block;
  if (!block) {
    fill(byId("pipes-are"), faint("Choose a block on the timeline, or a kernel, to see its pipes."));
    return;
  }
  const length = Math.max(0, ...block.pipes.map((pipe) => pipe.steps.at(-1)[3]));
  const rows = block.pipes.map(({ core, name, work, busy, steps }) => ({
    name: `${core} ${name} (${work}) ${percent(busy / length)} busy`,
    height: ROW_HEIGHT,
    bars: steps.map(([name, place, start, end, count]) => ({ name, place: places[place], start, end, count, work })),
  }));
  const heading = element("b", {}, `${title} of ${block.task.kernel.name} #${block.task.number}`);
  const both = `${micros(length)} alone; ${micros(lengthOf(block))} on the timeline. Gaps are waits.`;
  fill(
    byId("pipes-are"),
    heading,
    element("span", { class: "faint", title: both }, both),
    gap(),
    zoomTools(pipeTracks),
  );
  pipeTracks.show(() => rows, length);
}

onSelection(showPipes);

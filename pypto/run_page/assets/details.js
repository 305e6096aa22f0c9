"use strict";
// The panel at the side: all that is known of the selection, or of the run if nothing is selected.

const MOST_LISTED = 24;

function listOf(items, show, count = items.length) {
  const rest = count - Math.min(items.length, MOST_LISTED);
  return element(
    "div",
    { class: "list" },
    items.slice(0, MOST_LISTED).map(show),
    rest > 0 && faint(`and ${decimal(rest)} more`),
  );
}

const section = (title, ...content) => (present(content).length ? [element("h3", {}, title), content] : null);

const findingLink = (finding) =>
  element(
    "p",
    {},
    badgeOf(finding),
    link(prose(finding.message), () => showFinding(finding)),
  );

function showFinding(finding) {
  select({ finding });
  questions.show("wrong");
}

const pathPart = ([name, time]) => element("p", { class: "part" }, meter(time / runLength), ` ${name}`);

function runDetails() {
  const pageLink = ({ title, file }) =>
    title === run.title ? element("b", {}, title) : element("a", { href: `./${encodeURIComponent(file)}` }, title);
  const launched = kernels.filter((kernel) => kernel.tasks.length);
  const counts = [
    [launched.length, "kernel"],
    [tasks.length, "task"],
    [sum(tasks, (task) => task.blockCount), "block"],
  ];
  return [
    element("h2", {}, "This run"),
    facts(
      ["work", counts.map(([count, noun]) => counted(count, noun)).join(", ")],
      ...groups.map((group) => [group.name, [meter(group.busy), " busy"]]),
      ["written", run.written],
    ),
    criticalPath.length > 0 &&
      section(`The critical path, of ${counted(criticalPath.length, "task")}`, Object.entries(pathParts).map(pathPart)),
    run.pages.length > 1 && section("Pages of this call", element("div", { class: "list" }, run.pages.map(pageLink))),
    section("Advice, with estimated gains", advice.map(adviceCard)),
  ];
}

function findingDetails(finding) {
  const launchOf = (task) => ["task", [taskLink(task), " launched at ", placeLink(task.launch.place)]];
  return [
    element("h2", {}, badgeOf(finding), prose(finding.message)),
    facts(...finding.tasks.map(launchOf), finding.kernels.length > 0 && ["in", listOf(finding.kernels, kernelLink)]),
    element(
      "div",
      { class: "list" },
      finding.kernels.length > 0 && [
        tool("On the timeline", () => questions.show("time")),
        tool("Its buffers", () => questions.show("buffers")),
      ],
    ),
  ];
}

function taskFacts(task, block) {
  const stretch = (item) => `${micros(lengthOf(item))}, from ${micros(item.start)} to ${micros(item.end)}`;
  return [
    estimate ? ["task", stretch(task)] : ["step", decimal(task.start)],
    block
      ? [`block ${block.index} of ${task.blockCount}`, `${micros(lengthOf(block))} on ${coresOf(block)}`]
      : ["blocks", decimal(task.blockCount)],
    estimate && ["ready at", `${micros(task.ready)}; it then waits ${micros(task.start - task.ready)} to start`],
    estimate && [
      "critical path",
      task.pathIndex == null ? "not on it" : `task ${task.pathIndex + 1} of ${criticalPath.length}`,
    ],
    ["waits for", task.waitCount ? listOf(waitsOf(task), taskLink, task.waitCount) : "no task"],
  ];
}

function launchFacts(chosen) {
  const own = chosen.flatMap((launch) => launch.tasks);
  const neighbours = (near, far) => {
    const joining = chosen.flatMap((launch) =>
      launch.edges.filter((edge) => edge.kind !== "race" && edge[near] === launch),
    );
    const show = (edge) =>
      element(
        "span",
        {},
        link(edge[far].kernel.name, () => select({ launch: edge[far] })),
        faint(` ${edge.kind}`),
      );
    return joining.length ? listOf(joining, show) : "no task";
  };
  const longest = estimate && own.length > 1 && greatest(own, lengthOf);
  return [
    [
      "work",
      `${counted(own.length, "task")}, ${counted(
        sum(own, (task) => task.blockCount),
        "block",
      )}`,
    ],
    longest && ["longest task", [taskLink(longest), ` ${micros(lengthOf(longest))}`]],
    ["waits for", neighbours("target", "source")],
    ["awaited by", neighbours("source", "target")],
  ];
}

function workOf(kernel) {
  const kinds = Object.entries(kernel.busy)
    .filter(([, time]) => time > 0)
    .sort(([, a], [, b]) => b - a);
  const whole = Math.max(meanBlockOf(kernel), ...kinds.map(([, time]) => time));
  const title = `Its mean block takes ${micros(meanBlockOf(kernel))}, bound by ${kernel.bound}`;
  return section(title, facts(...kinds.map(([kind, time]) => [kind, meter(time / whole, micros(time))])));
}

function kernelDetails({ kernel, task, block, launches: chosen }) {
  const launchPlaces = [...new Set(chosen.map((launch) => launch.place))];
  const buffers = Object.entries(kernel.buffers).map(([space, buffer]) => [space, fullnessMeter(buffer)]);
  return [
    element("h2", {}, swatch(kernel.colour), kernel.name, task && ` #${task.number}`),
    facts(
      ["launched at", chosen.length ? listOf(launchPlaces, placeLink) : "never, in this run"],
      !launchPlaces.includes(kernel.place) && ["defined at", placeLink(kernel.place)],
      ...(task ? taskFacts(task, block) : launchFacts(chosen)),
    ),
    section("Findings", findings.filter((finding) => finding.kernels.includes(kernel)).map(findingLink)),
    section("Advice, with estimated gains", advice.filter((tip) => tip.kernel === kernel).map(adviceCard)),
    kernel.bound && workOf(kernel),
    buffers.length > 0 && section("Buffers", facts(...buffers)),
  ];
}

onSelection(() => {
  const { finding, kernel } = selection;
  fill(byId("details"), finding ? findingDetails(finding) : kernel ? kernelDetails(selection) : runDetails());
  byId("details").scrollTop = 0;
});

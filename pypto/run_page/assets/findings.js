"use strict";
// What is wrong: a card for each finding.

const countAt = (level) => findings.filter((finding) => finding.level === level).length;

/** The answer in a few words, and the class that colours it. */
function verdict() {
  const [errors, warnings, silenced] = LEVELS.map(countAt);
  const parts = [errors && counted(errors, "error"), warnings && counted(warnings, "warning")].filter(Boolean);
  if (!parts.length) parts.push(run.isChecked ? "no findings" : "not checked");
  if (silenced) parts.push(`${silenced} silenced`);
  return [parts.join(", "), errors ? "error" : warnings ? "warning" : run.isChecked ? "good" : "faint"];
}

const badgeOf = ({ level, kind }) =>
  element("span", { class: `badge ${level}` }, level === kind ? kind : `${level}: ${kind}`);

function findingCard(finding) {
  const at = (place) => link(place.name, () => select({ finding, place }, "findings"));
  const notes = finding.notes.map(({ place, text }, n) => {
    const isLastOfItsLine = place && place !== finding.notes[n + 1]?.place;
    return element("div", {}, place && [at(place), " "], prose(text), isLastOfItsLine && excerptOf(place));
  });
  const launchPlaces = [...new Set(finding.tasks.map((task) => task.launch.place))].filter(Boolean);
  const stop = finding === stoppedBy && (run.isChecked ? "The run stopped here: " : "It could not be estimated: ");
  return element(
    "article",
    { class: "card", "data-level": finding.level, ...choosable(() => select({ finding }, "findings")) },
    element("p", {}, badgeOf(finding), element("b", {}, stop, prose(finding.message))),
    notes,
    launchPlaces.length > 0 && element("p", { class: "list" }, faint("launched at"), launchPlaces.map(at)),
    finding.fix && element("p", {}, element("b", { class: "good" }, "Fix: "), prose(withShortPaths(finding.fix))),
  );
}

const withShortPaths = (text) => files.reduce((done, { path, name }) => done.split(`${path}:`).join(`${name}:`), text);

function buildFindings() {
  const cards = new Map(findings.map((finding) => [finding, findingCard(finding)]));
  const scope = "The checker sees only the paths that this run's data takes.";
  const isClean = countAt("silenced") === findings.length;
  const opening = run.isChecked
    ? isClean && [element("b", { class: "good" }, "No findings. "), scope]
    : [element("b", {}, "This run was not checked. "), prose("`pypto check --trace DIR` looks for races and more.")];
  const ofAllRanks = run.rank != null && findings.length > 0 && "These are the findings of all ranks.";
  fill(
    byId("findings"),
    [opening, ofAllRanks].map((text) => text && element("p", {}, text)),
    [...cards.values()],
  );
  onSelection((origin) => {
    for (const [finding, card] of cards) card.classList.toggle("chosen", finding === selection.finding);
    if (origin !== "findings") cards.get(selection.finding)?.scrollIntoView({ block: "nearest" });
  });
}

function stepThroughFindings(step) {
  const from = selection.finding ? findings.indexOf(selection.finding) : Math.min(0, -step);
  select({ finding: findings.at((from + step) % findings.length) });
}

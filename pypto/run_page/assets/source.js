"use strict";
// The user's source. A file is shown whole, so a line in a helper has its own surroundings.

const PYTHON_WORD =
  /(#.*)|("(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*')|\b(and|as|class|def|elif|else|for|from|if|import|in|not|or|return|while|with)\b/g;

function coloured(line) {
  const parts = [];
  let done = 0;
  for (const { 0: word, 1: comment, 2: string, index } of line.matchAll(PYTHON_WORD)) {
    parts.push(
      line.slice(done, index),
      element("span", { class: comment ? "faint" : string ? "string" : "keyword" }, word),
    );
    done = index + word.length;
  }
  return [parts, line.slice(done)];
}

/** The first and the last line of the statement at a place. */
const extentOf = ({ file, line }) =>
  file.statements.find(([first, last]) => first <= line && line <= last) ?? [line, line];
const indentOf = (line) => line.search(/\S|$/);

/** The whole statement, or null if its file was not there. */
function excerptOf(place) {
  const [first, last] = extentOf(place);
  const lines = place.file.lines.slice(first - 1, last);
  if (!lines.length) return null;
  const unindented = lines.map((line) => line.slice(Math.min(indentOf(line), indentOf(lines[0]))));
  return element(
    "pre",
    {},
    unindented.map((line, n) => [n ? "\n" : null, coloured(line)]),
  );
}

function markStatement(place, name) {
  const [first, last] = extentOf(place);
  for (let line = first; line <= last; line++) listingOf(place.file).children[line - 1]?.classList.add(name);
}

function listingOf(file) {
  if (!file.listing) {
    const lines = file.lines.map((line, n) => element("div", { "data-line": n + 1 }, coloured(line)));
    file.listing = element("div", { class: "lines" }, lines);
    const faults = findings.filter(({ level }) => level === "error").flatMap(({ notes }) => notes);
    for (const { place } of faults) if (place?.file === file) markStatement(place, "faulty");
  }
  return file.listing;
}

function showPlace(place) {
  const source = byId("source");
  fill(
    byId("source-name"),
    element("b", {}, place?.name ?? "Source"),
    place?.file.path !== place?.file.name && faint(place.file.path),
  );
  if (!place?.file.lines[place.line - 1]) {
    fill(source, element("p", { class: "faint" }, "This source could not be read when the page was written."));
    return;
  }
  const listing = listingOf(place.file);
  if (source.firstChild !== listing) fill(source, listing);
  for (const line of listing.querySelectorAll(".current, .related")) line.classList.remove("current", "related");
  const related = [...(selection.finding?.notes ?? []), ...selection.launches].map((item) => item.place);
  for (const other of related) if (other?.file === place.file) markStatement(other, "related");
  markStatement(place, "current");
  const [first] = extentOf(place);
  const CELL = 7.2;
  source.scrollTop = listing.children[first - 1].offsetTop - source.clientHeight / 4;
  source.scrollLeft = Math.max(0, indentOf(place.file.lines[first - 1]) - 12) * CELL;
}

onSelection(() => showPlace(selection.place));

"use strict";
// One selection, which every panel follows, and the tabs that show the panels.

/**
 * It may name a `finding`, a `tip`, a `kernel`, a `launch`, a `task` and a `block`, and the `place` whose source is
 * shown. The lists `kernels`, `launches` and `tasks` hold all that is to be marked.
 */
let selection = completed({});
const followers = [];
const onSelection = (follow) => followers.push(follow);

function completed(chosen) {
  const { finding, tip, block } = chosen;
  const task = chosen.task ?? block?.task;
  const launch = chosen.launch ?? task?.launch;
  const kernel = chosen.kernel ?? task?.kernel ?? launch?.kernel ?? tip?.kernel;
  const marked = { kernels: finding?.kernels ?? present([kernel]), tasks: finding?.tasks ?? present([task]) };
  const place = chosen.place ?? finding?.notes.find((note) => note.place)?.place ?? tip?.place ?? launch?.place;
  return {
    ...chosen,
    ...marked,
    task,
    launch,
    kernel,
    launches: launch ? [launch] : launchesOf(marked),
    place: place ?? kernel?.place ?? places[run.entry],
  };
}

/** `origin` is the panel in which the choice was made. That one need not bring it into view. */
function select(chosen, origin) {
  selection = completed(chosen);
  for (const follow of followers) follow(origin);
}

const placeLink = (place) => (place ? link(place.name, () => showPlace(place)) : faint("no line"));
const kernelLink = (kernel) => link([swatch(kernel.colour), kernel.name], () => select({ kernel }));
const taskLink = (task) =>
  link([swatch(task.kernel.colour), `${task.kernel.name} #${task.number}`], () => select({ task }));

/** Buttons of which each shows some `panels`, by their ids. */
class Tabs {
  constructor(container, tabs, className, onShow = () => {}) {
    this.tabs = tabs;
    this.onShow = onShow;
    const button = (name) =>
      element("button", { role: "tab", class: className, click: () => this.show(name) }, tabs[name].label);
    this.buttons = new Map(Object.keys(tabs).map((name) => [name, button(name)]));
    fill(container, [...this.buttons.values()]);
  }

  show(shown) {
    this.shown = shown;
    for (const [name, button] of this.buttons) {
      button.setAttribute("aria-selected", name === shown);
      for (const id of this.tabs[name].panels) byId(id).hidden = !this.tabs[shown].panels.includes(id);
    }
    showTooltip();
    this.onShow(shown);
  }
}

// Routes the address to a page, and keeps that page current.
import { get, pageLink } from "./api.js";
import { h, update } from "./dom.js";
import { experiment } from "./experiment.js";
import { overview } from "./overview.js";
import { button, heading } from "./parts.js";
import { compare, session } from "./session.js";
import { sessions } from "./sessions.js";

// The experiment reads every session, so it is asked for less often.
const pages = new Map([
  ["overview", { render: overview, title: "Overview", tab: "overview", seconds: 2 }],
  ["sessions", { render: sessions, title: "Sessions", tab: "sessions", seconds: 2 }],
  ["session", { render: session, title: "Session", tab: "sessions", seconds: 3 }],
  ["compare", { render: compare, title: "Compare", tab: "sessions", seconds: 3 }],
  ["experiment", { render: experiment, title: "Experiment", tab: "experiment", seconds: 30 }],
]);
const typingPause = 150;

const main = document.querySelector("main");
const live = document.querySelector("#live");
let shownPage, latest, refreshTimer, typingTimer;

function address() {
  const [, path, query] = location.hash.match(/^#\/([a-z]*)\??(.*)$/) ?? [];
  return { path: pages.has(path) ? path : "overview", parameters: Object.fromEntries(new URLSearchParams(query)) };
}

function announce(id, text) {
  const banner = document.getElementById(id);
  banner.hidden = !text;
  if (banner.textContent !== text) banner.textContent = text;
}

function present(page, content) {
  if (page === shownPage) return update(main, h("div", {}, content));
  main.replaceChildren(...h("div", {}, content).childNodes);
  document.title = `${page.title} · stateproxy`;
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.hash === pageLink(page.tab) ? "page" : null;
  if (shownPage) {
    main.focus({ preventScroll: true });
    scrollTo(0, 0);
  }
  shownPage = page;
}

async function show({ isRefresh = false } = {}) {
  clearTimeout(refreshTimer);
  const turn = (latest = Symbol());
  const { path, parameters } = address();
  const page = pages.get(path);
  try {
    const server = await get("server");
    const content = await page.render(parameters, server);
    if (turn !== latest) return;
    present(page, content);
    announce("notice", server.notice ?? "");
    announce("fault", "");
  } catch (error) {
    if (turn !== latest) return;
    if (!isRefresh) present({ ...page }, heading("This page could not be loaded", "", button("All sessions", pageLink("sessions"))));
    announce("fault", isRefresh ? `Not up to date: ${error.message}` : error.message);
  }
  refreshTimer = setTimeout(refresh, page.seconds * 1000);
}

function refresh() {
  // Rows must not move under the keyboard's focus.
  const held = document.hidden || live.ariaPressed === "false" || main.querySelector("tbody :focus-visible");
  if (held) refreshTimer = setTimeout(refresh, 1000);
  else show({ isRefresh: true });
}

function setParameter(key, value) {
  const { path, parameters } = address();
  history.replaceState(null, "", pageLink(path, { ...parameters, cursor: undefined, [key]: value }));
  show();
}

main.addEventListener("input", ({ target }) => {
  clearTimeout(typingTimer);
  // At its end the slider follows the newest step.
  const value = target.type === "range" && target.value === target.max ? undefined : target.value;
  if (target.validity.valid) typingTimer = setTimeout(setParameter, typingPause, target.name, value);
});

main.addEventListener("click", ({ target, clientX }) => {
  const plot = target.closest("[data-steps]");
  if (!plot) return;
  const { left, width } = plot.getBoundingClientRect();
  setParameter("step", 1 + Math.round(((clientX - left) / width) * (plot.dataset.steps - 1)));
});

live.addEventListener("click", () => {
  live.ariaPressed = String(live.ariaPressed === "false");
});

addEventListener("hashchange", () => {
  clearTimeout(typingTimer);
  show();
});
show();

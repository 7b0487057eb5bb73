// What the reader has decided. It is kept in the browser by key, never by place on the page.
import { groups, requests, run } from "./rows.js";

// A resumed run keeps its id, but may have other replies.
const STORAGE_KEY = `regrade decisions 1 ${run.id} ${run.attempt}`;
const listeners = [];

export const decisions = {
  /** Requests. These, and nothing else, are accepted. */
  ticked: new Set(),
  /** "accept" or "bug", by group. */
  verdicts: new Map(),
  saved: true,
};

export const onDecision = (listener) => listeners.push(listener);

export function loadDecisions() {
  try {
    const { ticked = [], verdicts = [] } = JSON.parse(localStorage.getItem(STORAGE_KEY)) ?? {};
    decisions.ticked = new Set(ticked.map((key) => requests.get(key)).filter(Boolean));
    const known = verdicts.filter(([id]) => groups.has(id));
    decisions.verdicts = new Map(known.map(([id, verdict]) => [groups.get(id), verdict]));
  } catch {
    decisions.saved = false;
  }
  for (const listener of listeners) listener();
}

function saveDecisions() {
  const ticked = [...decisions.ticked].map((request) => request.key);
  const verdicts = [...decisions.verdicts].map(([group, verdict]) => [group.id, verdict]);
  try {
    // Should the store be full, older decisions must not come back on reload.
    localStorage.removeItem(STORAGE_KEY);
    localStorage.setItem(STORAGE_KEY, JSON.stringify({ ticked, verdicts }));
    decisions.saved = true;
  } catch {
    decisions.saved = false;
  }
  for (const listener of listeners) listener();
}

function isIn(request, verdict) {
  const has = (group) => !group.runWide && decisions.verdicts.get(group) === verdict;
  return request.rows.some((row) => row.groups.some(has));
}

/** Whether it takes a tick of its own: the referee calls it wrong, or it is part of a bug. */
export const heldBack = (request) => request.calledWrong || isIn(request, "bug");

export const countTicked = (group) =>
  [...group.requests].filter((request) => request.acceptable && decisions.ticked.has(request))
    .length;

export function canAcceptGroup(group) {
  if (group.runWide) return group.hasCommand;
  return [...group.requests].some((request) => request.acceptable && !request.calledWrong);
}

/** "accept", "bug" or "". Ticking each of a group's requests accepts it too. */
export function verdictOn(group) {
  const verdict = decisions.verdicts.get(group);
  if (verdict) return verdict;
  return isWhole(group) && allTicked(group) ? "accept" : "";
}

export const allTicked = (group) =>
  group.requests.size > 0 && countTicked(group) === group.requests.size;

/** Whether the page holds every one of its records. */
export const isWhole = (group) =>
  group.rows.reduce((sum, row) => sum + row.ids.length, 0) === group.records;

export function tick(some, wanted) {
  for (const request of some) {
    if (wanted) decisions.ticked.add(request);
    else decisions.ticked.delete(request);
  }
  forgetEmptyAcceptances();
  saveDecisions();
}

/** Give these groups a verdict, or with "" take theirs back. */
export function decide(some, verdict) {
  for (const group of some) {
    if (verdict) decisions.verdicts.set(group, verdict);
    else decisions.verdicts.delete(group);
    for (const request of group.requests) {
      if (verdict === "accept") {
        if (request.acceptable && !heldBack(request)) decisions.ticked.add(request);
      } else if (verdict === "bug" || !isIn(request, "accept")) {
        decisions.ticked.delete(request);
      }
    }
  }
  forgetEmptyAcceptances();
  saveDecisions();
}

export function clearDecisions() {
  decisions.ticked.clear();
  decisions.verdicts.clear();
  saveDecisions();
}

function forgetEmptyAcceptances() {
  for (const [group, verdict] of decisions.verdicts) {
    const empty = !group.runWide && !countTicked(group);
    if (verdict === "accept" && empty) decisions.verdicts.delete(group);
  }
}

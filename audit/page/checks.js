// Shows whether the logs verified when keyweir made this page.

const CHECK_STATES = [
  { status: "altered", tone: "bad", label: "\u2715 Log altered" },
  { status: "unknown key", tone: "bad", label: "Log sealed by an unknown key" },
  { status: "open", tone: "warn", label: "Log not sealed" },
  { status: "sealed", tone: "good", label: "\u2713 Log verified" },
];
const ALARMS_SHOWN = 3;

function showChecks(checks, unreadable) {
  const groups = CHECK_STATES.map((state) =>
    ({ ...state, checks: checks.filter((check) => check.status === state.status) }));
  const worst = groups.find((group) => group.checks.length);
  const share = worst && checks.length > 1 ? ` (${worst.checks.length} of ${checks.length})` : "";

  fill(byId("verification-status"), worst ? worst.label + share : "No log").className =
    `badge ${worst?.tone ?? "quiet"}`;
  fill(byId("verification-logs"), groups.flatMap((group) => group.checks.map((check) =>
    element("li", "", element("span", `badge ${group.tone}`, check.status), check.text))));

  const alarms = groups[0].checks.slice(0, ALARMS_SHOWN).map((check) => check.text);
  if (alarms.length) alarms.unshift("A log was altered. What this page shows may be false.");
  if (unreadable) alarms.push(`This page leaves out ${counted(unreadable, "unreadable record")}.`);
  fill(byId("alarm"), alarms.map((text) => element("p", "", text))).hidden = !alarms.length;
}

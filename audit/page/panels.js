// The summaries: findings, totals, hosts, secrets, tokens, and commands and copies.

const MORE_ROWS = 50;
const NAMES_SHOWN = 4;

// Shows the first `limit` items, and more on request. `frame` puts their rows in an element.
function showSome(id, { items, limit, row, frame, empty }) {
  const panel = byId(id);
  const hadFocus = panel.contains(document.activeElement);
  const focusedTitle = hadFocus && document.activeElement.textContent;
  const draw = (shown) => {
    const rows = items.slice(0, shown).map(row);
    const rest = items.length - rows.length;
    const more = () => draw(shown + MORE_ROWS)[shown].querySelector("button").focus();
    fill(panel,
      rows.length ? frame(rows) : element("p", "empty", empty),
      rest && button("more", more, `Show more (${GROUPED.format(rest)} left)`));
    return rows;
  };
  draw(limit);
  if (hadFocus) {
    const buttons = [...panel.querySelectorAll("button")];
    (buttons.find((one) => one.textContent === focusedTitle) ?? buttons[0])?.focus();
  }
}

function tableFrame(titles) {
  return (rows) => element("table", "",
    element("thead", "", element("tr", "", titles.map((title) =>
      (title instanceof Node ? title : element("th", "", title))))),
    element("tbody", "", rows));
}

function listFrame(rows) {
  return element("ul", "", rows);
}

function numberCell(number, tone = "", format = GROUPED.format) {
  return element("td", number ? tone : "zero", format(number));
}

function fewNames(names) {
  const rest = names.size - NAMES_SHOWN;
  return [...names].slice(0, NAMES_SHOWN).join(", ") + (rest > 0 ? ` and ${rest} more` : "");
}

function nameCell(name, action, below) {
  return element("td", "", button("name", action, name), below);
}

function showFindings(findings, { log, isNarrowed, open }, findingCount) {
  const counts = SEVERITIES.map((severity) =>
    [findings.filter((entry) => entry.record.severity === severity).length, severity]);
  const hidden = findingCount - findings.length;
  fill(byId("findings-note"), joined([
    ...counts.reverse().map(([count, severity]) => count && `${count} ${severity}`),
    hidden && `${hidden} hidden by the filters`,
  ]));
  showSome("findings", {
    items: findings,
    limit: 4,
    frame: listFrame,
    empty: isNarrowed && findingCount ? "No finding matches the filters." : "No findings.",
    row: (entry) => element("li", "", button("item finding", () => open(entry),
      entryBadge(entry),
      element("strong", "", findingTitle(entry.record)),
      element("span", "what",
        entry.host && element("span", "subject", entry.host),
        element("span", "notes", asText(entry.record.reason))),
      element("time", "", whenText(entry.time, log)))),
  });
}

function showTotals({ all }) {
  fill(byId("totals"), definitions([
    ["Requests", GROUPED.format(all.requests)],
    ["Denied", GROUPED.format(all.deny), all.deny ? "bad" : ""],
    ["Sent", bytesText(all.sent)],
    ["Received", bytesText(all.received)],
  ]));
}

function trafficBar(host, most) {
  return element("div", "bar", ["sent", "received"].map((direction) => {
    const part = element("i", direction);
    part.style.width = percent(host[direction], most);
    return part;
  }));
}

function showHosts(hosts, view, sortKey = null) {
  const bytes = (host) => host.sent + host.received;
  const most = hosts.reduce((largest, host) => Math.max(largest, bytes(host)), 0);
  const verdicts = [
    ["allow", "Allow", ""], ["observe", "Observe", "warn"], ["deny", "Deny", "bad"],
  ].filter(([key]) => key !== "observe" || hosts.some((host) => host.observe));
  const sortingTitle = ([key, title]) => {
    const cell = element("th", "",
      button("", () => showHosts(hosts, view, key === sortKey ? null : key), title));
    if (key === sortKey) cell.setAttribute("aria-sort", "descending");
    return cell;
  };
  const refused = hosts.filter((host) => host.deny).length;
  fill(byId("hosts-note"), joined([
    hosts.length && `${GROUPED.format(hosts.length)} in all`,
    refused && `${GROUPED.format(refused)} with denials`,
  ]));
  showSome("hosts", {
    items: hosts.sort((a, b) =>
      (sortKey && b[sortKey] - a[sortKey]) || bytes(b) - bytes(a) || b.deny - a.deny),
    limit: 6,
    frame: tableFrame(
      ["Host", ...[...verdicts, ["sent", "Sent"], ["received", "Received"]].map(sortingTitle)]),
    empty: view.none("traffic"),
    row: (host) => element("tr", "",
      nameCell(host.name, () => view.toggle("host", host.name), trafficBar(host, most)),
      verdicts.map(([key, , tone]) => numberCell(host[key], tone)),
      numberCell(host.sent, "", bytesText),
      numberCell(host.received, "", bytesText)),
  });
}

function showSecrets(secrets, view) {
  showSome("secrets", {
    items: secrets,
    limit: 4,
    frame: tableFrame(["Secret", "Requests", "Findings"]),
    empty: view.none("use of a secret"),
    row: (secret) => element("tr", "",
      nameCell(secret.name, () => view.toggle("secret", secret.name),
        element("small", "", joined([fewNames(secret.hosts), secret.change]))),
      numberCell(secret.requests),
      numberCell(secret.findings, "bad")),
  });
}

function showModels(models, view) {
  fill(byId("models-note"), models.some((model) => model.estimated) && "~ partly estimated");
  showSome("models", {
    items: models,
    limit: 4,
    frame: tableFrame(["Model", "Calls", "Input", "Output"]),
    empty: view.none("model calls"),
    row: (model) => {
      const tokens = (count) => (model.estimated ? "~" : "") + GROUPED.format(count);
      return element("tr", "",
        nameCell(model.name || "(unnamed)", () => view.change({ event: "llm", search: model.name }),
          element("small", "", model.tools.size && `tools: ${fewNames(model.tools)}`)),
        numberCell(model.calls),
        numberCell(model.input, "", tokens),
        numberCell(model.output, "", tokens));
    },
  });
}

function showTasks(tasks, view) {
  const outcome = ({ record, count }) => {
    if (count > 1) return element("span", "notes", counted(count, "time"));
    if (record.exit) return element("span", "bad", `exit ${asText(record.exit)}`);
    return element("span", "notes", record.files ? counted(asAmount(record.files), "file") : "");
  };
  showSome("tasks", {
    items: tasks,
    limit: 5,
    frame: listFrame,
    empty: view.none("commands or copies"),
    row: (entry) => element("li", "", button("item task", () => view.open(entry),
      element("time", "", whenText(entry.time, view.log)),
      element("code", "what", subjectOf(entry)),
      outcome(entry))),
  });
}

function createPanels(log, change, open) {
  const findingCount = log.entries.filter((entry) => entry.event === "finding").length;
  return (entries, filter) => {
    const totals = totalsOf(entries);
    const isNarrowed = isFiltered(filter);
    const view = {
      log, change, open, isNarrowed,
      toggle: (key, value) => change({ [key]: filter[key] === value ? null : value }),
      none: (what) => `No ${what}${isNarrowed ? " under these filters" : ""}.`,
    };
    showFindings(totals.findings, view, findingCount);
    showTotals(totals);
    showHosts(totals.hosts, view);
    showSecrets(totals.secrets, view);
    showModels(totals.models, view);
    showTasks(totals.tasks, view);
  };
}

// Adds entries up by host, secret and model.

const SEVERITIES = ["low", "medium", "high"];
const VERDICTS = ["allow", "observe", "deny"];

function rowFor(rows, name, blank) {
  if (!rows.has(name)) rows.set(name, { name, ...blank() });
  return rows.get(name);
}

function blankTraffic() {
  return { allow: 0, observe: 0, deny: 0, sent: 0, received: 0 };
}

// A `secret` record's verdict is not a decision of its own: its request has one.
function decisionOf(entry) {
  return entry.event !== "secret" && VERDICTS.includes(entry.verdict) ? entry.verdict : null;
}

function addTraffic(row, entry) {
  const decision = decisionOf(entry);
  if (decision) row[decision] += entry.count;
  row.sent += entry.sent;
  row.received += entry.received;
}

function addSecretUse(secrets, name, entry) {
  const row = rowFor(secrets, name, () =>
    ({ requests: 0, findings: 0, hosts: new Set(), change: "" }));
  if (entry.event === "finding") {
    row.findings += entry.count;
  } else if (entry.event === "secret" && !entry.host) {
    row.change = asText(entry.record.reason);
  } else if (entry.host && entry.verdict !== "deny") {
    row.hosts.add(entry.host);
    if (entry.event === "http") row.requests += entry.count;
  }
}

function addModelCall(models, { record, count }) {
  const row = rowFor(models, asText(record.model), () =>
    ({ calls: 0, input: 0, output: 0, estimated: false, tools: new Set() }));
  row.calls += count;
  row.input += asAmount(record.input_tokens);
  row.output += asAmount(record.output_tokens);
  row.estimated ||= Boolean(record.estimated);
  for (const tool of asList(record.tools)) row.tools.add(asText(tool));
}

function totalsOf(entries) {
  const [hosts, secrets, models] = [new Map(), new Map(), new Map()];
  const all = { ...blankTraffic(), requests: 0 };
  const findings = [];
  const tasks = [];

  for (const entry of entries) {
    addTraffic(all, entry);
    if (entry.host) addTraffic(rowFor(hosts, entry.host, blankTraffic), entry);
    for (const name of entry.secrets) addSecretUse(secrets, name, entry);
    if (entry.event === "http") all.requests += entry.count;
    else if (entry.event === "llm") addModelCall(models, entry);
    else if (entry.event === "finding") findings.push(entry);
    else if (["start", "exec"].includes(entry.event)) tasks.push(entry);
    else if (entry.event === "file" && !entry.record.action) tasks.push(entry);
  }
  const weight = (finding) => SEVERITIES.indexOf(finding.record.severity);
  return {
    all,
    findings: findings.sort((a, b) => weight(b) - weight(a) || b.time - a.time),
    tasks: tasks.reverse(),
    hosts: [...hosts.values()],
    secrets: [...secrets.values()].sort((a, b) =>
      b.findings - a.findings || b.requests - a.requests),
    models: [...models.values()].sort((a, b) => b.input + b.output - a.input - a.output),
  };
}

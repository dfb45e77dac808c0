// Says in a line what a record means: a subject, and notes on it.

const FINDING_TITLES = new Map([
  ["secret_misuse", "Secret misused"],
  ["foreign_credential", "Foreign credential"],
  ["rebinding", "DNS rebinding"],
  ["metadata", "Metadata attempt"],
  ["dns_tunnel", "DNS tunnel"],
  ["scan", "Scan"],
  ["unusual_upload", "Unusual upload"],
  ["upload_cut", "Upload cut off"],
  ["gate_restart", "Gate restarted"],
  ["filter_removed", "Packet filter removed"],
]);
const EVENT_TITLES = new Map([
  ["start", "Run started"], ["stop", "Run stopped"], ["dns", "Lookup"], ["connect", "Connection"],
  ["close", "Connection closed"], ["http", "Request"], ["packet", "Packet"], ["secret", "Secret"],
  ["llm", "Model call"], ["exec", "Command"], ["file", "File"], ["policy", "Policy reload"],
  ["finding", "Finding"], ["seal", "Seal"],
]);

function eventTitle(entry) {
  return EVENT_TITLES.get(entry.event) ?? entry.event;
}

function findingTitle(record) {
  const kind = asText(record.kind);
  return FINDING_TITLES.get(kind) ?? kind.replace(/^limit_/, "Limit: ").replaceAll("_", " ");
}

function endpointText({ host, record }) {
  if (!record.port) return host;
  return `${host.includes(":") ? `[${host}]` : host}:${asText(record.port)}`;
}

function targetText(entry) {
  const isUsualPort = entry.record.port === 443 || entry.record.port === 80;
  return (isUsualPort ? entry.host : endpointText(entry)) + asText(entry.record.path);
}

function subjectOf(entry) {
  const { record } = entry;
  switch (entry.event) {
    case "start":
    case "exec":
      return commandText(record.argv) || eventTitle(entry);
    case "dns":
      return joined([asText(record.qtype), entry.host], " ");
    case "http":
      return joined([asText(record.method), targetText(entry)], " ");
    case "secret":
      return joined([entry.secrets.join(", "), targetText(entry)], " for ");
    case "llm":
      return joined([asText(record.model), entry.host], " at ");
    case "file":
      if (!record.action) return `copy ${asText(record.direction)} ${asText(record.path)}`;
      return joined([asText(record.action), record.old_path ? `${asText(record.old_path)} to` : "",
        record.files ? `${asText(record.files)} files in` : "", asText(record.path)], " ");
    case "finding":
      return joined([findingTitle(record), entry.host]);
    default:
      return joined([asText(record.proto), endpointText(entry)], " ") || eventTitle(entry);
  }
}

function tokensText(record) {
  const [input, output] = [record.input_tokens, record.output_tokens].map(asAmount);
  const about = record.estimated ? "about " : "";
  return `${about}${counted(input, "token")} in, ${GROUPED.format(output)} out`;
}

function notesOf(entry) {
  const { record } = entry;
  const note = (value, before, format = asText) =>
    value === undefined ? "" : before + format(value);
  const names = (list) => asList(list).map(asText).join(", ");
  return joined([
    entry.count > 1 && counted(entry.count, "time"),
    note(record.status, ""),
    note(record.exit, "exit "),
    note(record.reason, ""),
    entry.event === "connect" && record.direction === "in" && "inbound",
    entry.event === "connect" && record.host && note(record.ip, "at "),
    names(record.answers),
    entry.event === "llm" && tokensText(record),
    names(record.tools) && `calls ${names(record.tools)}`,
    entry.event !== "secret" && entry.secrets.join(", "),
    note(record.host_path, "on the host "),
    asAmount(record.sent) && `${bytesText(record.sent)} sent`,
    asAmount(record.received) && `${bytesText(record.received)} received`,
    asAmount(record.ms) && durationText(record.ms),
    note(record.cwd, "in "),
    note(record.reported_by, "reported by the "),
  ]);
}

function summaryOf(entry) {
  return [element("span", "subject", subjectOf(entry)), element("span", "notes", notesOf(entry))];
}

function entryBadge(entry) {
  return badge(entry.event === "finding" ? asText(entry.record.severity) : entry.verdict);
}

function whenText(time, log, clock = clockText) {
  return log.spansDays ? `${dateText(time).slice(5)} ${clock(time)}` : clock(time);
}

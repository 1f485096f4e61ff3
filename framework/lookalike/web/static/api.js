// The server's JSON API. A failure is an Error whose message is meant for the user.

async function call(path, options) {
  const response = await fetch(`/api/${path}`, options).catch((error) => {
    if (error.name === "AbortError") throw error;
    throw new Error("lookalike is not answering. Start it again with `lookalike serve`.");
  });
  if (response.ok) return response;
  throw Object.assign(new Error((await response.json()).error), { status: response.status });
}

const get = async (path, signal) => (await call(path, { signal })).json();
const post = (path, value, signal) =>
  call(path, { method: "POST", body: JSON.stringify(value), signal, priority: "high" });
const at = (id) => `pictures/${encodeURIComponent(id)}`;

export const choices = await get("choices");
export const collection = () => get("collection");
export const filters = () => get("filters");
export const picture = (id, parameters) => get(`${at(id)}?${new URLSearchParams(parameters)}`);
export const pictures = (filter, start, count) =>
  get(`pictures?${new URLSearchParams({ filter, start, count })}`);
export const expect = (id, signal) => post(`${at(id)}/expect`, undefined, signal);
export const search = async (request, ticket, previews, signal) =>
  (await post(`search?ticket=${ticket}&previews=${previews}`, request, signal)).json();
export const progress = (ticket) => get(`progress/${ticket}`);
export const explain = async (request, signal) => (await post("explain", request, signal)).json();
export async function compare({ id, box, hit }, region, side, signal) {
  const most = Math.min(Math.ceil(side), choices.limits.side);
  const path = `compare?${new URLSearchParams({ side: most, ...(region && { box: region }) })}`;
  return (await post(path, { id, box, hits: [reference(hit)] }, signal)).json();
}
export const exported = (request, format) => post(`export/${format}`, request);
export const groups = async (parameters, method = "GET") =>
  (await call(`groups?${new URLSearchParams(parameters)}`, { method })).json();
export const group = (name) => get(`groups/${encodeURIComponent(name)}`);
export const exportedGroups = (format) => post(`groups/export/${format}`);
export const labels = (view) => get(`labels?${new URLSearchParams(view)}`);
export const changeLabels = async (change, view) =>
  (await post(`labels?${new URLSearchParams(view)}`, change)).json();
export const revision = () => get("labels/revision");
export const snap = async (hit, signal) => (await post("snap", hit, signal)).json();
export const exportedLabels = (format, incomplete) =>
  post(`labels/export/${format}?incomplete=${incomplete}`);

export async function upload(file, signal) {
  const path = `uploads?${new URLSearchParams({ name: file.name })}`;
  return (await call(path, { method: "POST", body: file, signal })).json();
}

/** An id ends in a hash of its pixels, which outlives a rename. An upload's ends in its page. */
export const keyOf = ({ id }) => (id.startsWith("u") ? id : id.split("-").at(-1));
export const isSamePicture = (a, b) => keyOf(a) === keyOf(b);

/** What the server takes of a hit or a mark. */
export function reference(hit) {
  const { id, box, mirrored, angle, score, verified, corners, confidence, duplicates } = hit;
  return { id, box, mirrored, angle, score, verified, corners, confidence, duplicates };
}

export const thumbnailUrl = ({ id }) => `/api/${at(id)}/thumbnail`;
export const previewUrl = ({ id }) => `/api/${at(id)}/preview`;
export const regionUrl = ({ id }, box, side) =>
  `/api/${at(id)}/region?box=${box}&side=${Math.min(Math.ceil(side), choices.limits.side)}`;

/** How many of a preview's pixels there are to one of the original's. */
export const previewScale = ({ width, height }) =>
  Math.min(choices.limits.preview / Math.max(width, height), 1);

// Line icons on a grid of 16.

import { svg } from "./dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5 6.25 6.25 0 0 0 0-12.5Z";
const PATHS = {
  jobs: "M5.5 4h8M5.5 8h8M5.5 12h8M2.5 4h.01M2.5 8h.01M2.5 12h.01",
  sessions: "M2 3h12v8H7l-3 2.5V11H2Z",
  inbox: "M2 9l1.8-6h8.4L14 9v4H2ZM2 9h3.5l1 1.8h3l1-1.8H14",
  fleet: "M2.5 2.5h11v4.5h-11ZM2.5 9h11v4.5h-11ZM5 4.75h.01M5 11.25h.01",
  knowledge: "M8 4c-1.3-1-3.3-1.3-6-1v9.5c2.7-.3 4.7 0 6 1 1.3-1 3.3-1.3 6-1V3c-2.7-.3-4.7 0-6 1Zm0 0v9.5",
  api: "M5 4.5 1.5 8 5 11.5M11 4.5 14.5 8 11 11.5M9.2 3 6.8 13",
  usage: "M2.5 13.5h11M4.5 11V8M8 11V3M11.5 11V6",
  schedules: `${RING}M8 4.5V8l2.5 1.5`,
  webhooks: "M9 1.75 3 9h4.5L7 14.25 13 7H8.5Z",
  tenants: "M2.5 13.5v-11h7v11M9.5 6.5h4v7M1.5 13.5h13M5 5.5h2M5 8h2M5 10.5h2",
  menu: "M2.5 4h11M2.5 8h11M2.5 12h11",
  filter: "M2 3h12L9.5 8.5v4l-3 1.25V8.5Z",
  edit: "M2.5 13.5 3 10.5l8-8 2.5 2.5-8 8ZM9.5 4 12 6.5",
  trash: "M2.5 4.5h11M6 4.5v-2h4v2M4 4.5l.6 9h6.8l.6-9M6.7 7v4M9.3 7v4",
  plus: "M8 3v10M3 8h10",
  search: "M7 2.5a4.5 4.5 0 1 0 0 9 4.5 4.5 0 0 0 0-9ZM10.3 10.3 13.5 13.5",
  theme: `${RING}M8 1.75v12.5M8 5h3M8 8h4M8 11h3`,
  keys: "M1.5 4h13v8h-13ZM4.5 6.7h.01M8 6.7h.01M11.5 6.7h.01M5.5 9.4h5",
  lock: "M3.5 7h9v6.5h-9ZM5.5 7V5a2.5 2.5 0 0 1 5 0v2",
  check: "M3 8.5 6.5 12 13 4.5",
  close: "M4 4l8 8M12 4l-8 8",
  left: "M10 3.5 5.5 8l4.5 4.5",
  right: "M6 3.5 10.5 8 6 12.5",
  stop: `${RING}M6.25 6.25h3.5v3.5h-3.5Z`,
  retry: "M13.5 8a5.5 5.5 0 1 1-1.8-4.1L13.5 5.5M13.5 2v3.5H10",
  fork: "M8 14V9L3.5 5V2M8 9l4.5-4V2",
  eye: "M1.5 8C3 5 5.2 3.5 8 3.5S13 5 14.5 8C13 11 10.8 12.5 8 12.5S3 11 1.5 8ZM8 6.2a1.8 1.8 0 1 0 0 3.6 1.8 1.8 0 0 0 0-3.6Z",
  file: "M3.5 1.75h5.5l3.5 3.5v9h-9ZM9 1.75v3.5h3.5",
  person: "M8 2.5a2.5 2.5 0 1 0 0 5 2.5 2.5 0 0 0 0-5ZM3 13.5c.5-2.5 2.4-3.7 5-3.7s4.5 1.2 5 3.7",
  alert: `${RING}M8 4.8v3.7M8 11h.01`,
  pause: "M6 4v8M10 4v8",
  play: "M5 3.5v9L12.5 8Z",
  flag: "M4 14V2.5h8.5l-2 3 2 3H4",
  todo: RING,
  done: `${RING}M5.3 8.2l2 2 3.5-4.2`,
  sort: "M5 3v10M2.5 10.5 5 13l2.5-2.5M11 13V3M8.5 5.5 11 3l2.5 2.5",
  offload: "M8 2v8M4.8 7 8 10.2 11.2 7M3 13.5h10",
  mask: "M2.5 4h11M2.5 8h2M7 8h2M11.5 8h2M2.5 12h11",
  summary: "M2.5 3.5h11M4.5 8h7M6.5 12.5h3",
  rewind: "M5.5 2.5 2.5 5.5l3 3M2.5 5.5H9.5a4 4 0 0 1 0 8H6",
  child: "M3.5 2.5V8a2 2 0 0 0 2 2H13M10 7l3 3-3 3",
  takeover: "M2.5 5.5h11L10.5 2.5M13.5 10.5h-11l3 3",
};

export const icon = (name) =>
  svg("svg.icon", { viewBox: "0 0 16 16", "aria-hidden": "true" }, svg("path", { d: PATHS[name] }));

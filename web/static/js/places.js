// The table of the console's pages. The router, the navigation and the shortcuts are all made from it.

import { jobPage } from "./job/page.js";
import { may } from "./me.js";
import { comparisonPage } from "./pages/comparison.js";
import { fleetPage } from "./pages/fleet.js";
import { inboxPage } from "./pages/inbox.js";
import { jobsPage } from "./pages/jobs.js";
import { knowledgePage } from "./pages/knowledge.js";
import { referencePage } from "./pages/reference.js";
import { schedulesPage } from "./pages/schedules.js";
import { sessionsPage } from "./pages/sessions.js";
import { submitPage } from "./pages/submit.js";
import { tenantsPage } from "./pages/tenants.js";
import { usagePage } from "./pages/usage.js";
import { webhooksPage } from "./pages/webhooks.js";

const jobOrJobs = (route) => (route.id ? jobPage : jobsPage)(route);

/**
 * `page` is the address after "#/", and the name of its icon. `letter` goes there after "g". `scope` is what a key
 * needs. `group` is its part of the navigation; a phone's bar shows "work", and has the others in its menu.
 *
 * `draw({ id, params, place, signal })` returns the page's nodes, or a promise of them. The signal aborts when the page
 * is left. What the page writes to `place` is there again after Back or a refresh.
 */
export const PLACES = [
  { page: "jobs", name: "Jobs", letter: "j", group: "work", scope: "read", draw: jobOrJobs },
  { page: "sessions", name: "Sessions", letter: "s", group: "work", scope: "read", draw: sessionsPage },
  { page: "inbox", name: "Inbox", letter: "i", group: "work", scope: "read", draw: inboxPage },
  { page: "knowledge", name: "Knowledge", letter: "k", group: "setup", scope: "read", draw: knowledgePage },
  { page: "schedules", name: "Schedules", letter: "c", group: "setup", scope: "read", draw: schedulesPage },
  { page: "webhooks", name: "Webhooks", letter: "w", group: "setup", scope: "operator", draw: webhooksPage },
  { page: "usage", name: "Usage", letter: "u", group: "operations", scope: "read", draw: usagePage },
  { page: "tenants", name: "Tenants", letter: "t", group: "operations", scope: "operator", draw: tenantsPage },
  { page: "fleet", name: "Fleet", letter: "f", group: "operations", scope: "operator", draw: fleetPage },
  { page: "api", name: "API", letter: "a", group: "operations", draw: referencePage },
  { page: "new", name: "New job", scope: "submit", draw: submitPage },
  { page: "comparison", name: "Comparison", scope: "read", draw: comparisonPage },
];

export const placeOf = (page) => PLACES.find((place) => place.page === page);

export const mayOpen = ({ scope }) => !scope || may(scope);

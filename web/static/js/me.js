// Who uses the console. The server enforces the scopes; the console only leaves out what would be refused.

import { get } from "./api.js";

/** The answer of `GET /v1/me`, or null until the server has given one. */
export let me = null;

export const identify = async () => (me ??= await get("me"));
export const forgetMe = () => (me = null);

export const may = (...scopes) => !me || scopes.every((scope) => me.scopes.includes(scope));

/** The tenant of a job, where that is worth saying: a tenant's own key sees no other. */
export const tenantOf = (job) => (may("operator") ? job.tenant : null);

-- Builds the `Standing` that a claim and a commit both return: the time, the usage, the shared budgets and the inbox.

local USAGE = {'input', 'cached', 'cache_write', 'output', 'nanodollars', 'unpriced'}

-- The keys of the job and of its ancestors.
local function self_and_ancestors(job)
  local keys, parent = {job.key}, job.parent
  while parent do
    keys[#keys + 1] = key('job', parent)
    parent = call('HGET', key('job', parent), 'parent')
  end
  return keys
end

local function standing(job)
  local usage = {}
  for i, member in ipairs(self_and_ancestors(job)) do usage[i] = call('HMGET', member, unpack(USAGE)) end
  local group = job.group and call('HMGET', key('group', job.group), 'nanodollars', 'max_cost') or {}
  local inbox = job.token and inbox_page(inbox_owner(job), 0) or {}
  return {now, usage, group, inbox, job.carries and 1 or 0, job.tenant and {select(2, spending(job.tenant))} or {}}
end

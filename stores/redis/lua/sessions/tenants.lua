-- A tenant's record: its counts of jobs, its slots, its feed and its spending. Shared by several scripts.

local UNFINISHED = {queued = true, running = true, waiting = true}

local function count_status(job, status)
  local record = key('tenant', job.tenant)
  if UNFINISHED[job.status or ''] then call('HINCRBY', record, job.status, -1) end
  if UNFINISHED[status] then call('HINCRBY', record, status, 1) end
  if status == 'running' or job.status == 'running' then
    call('HINCRBY', key('shares'), 'running', status == 'running' and 1 or -1)
    reposition(place_of(job.tenant))
  end
end

-- A job that is ready or running is `admitted`, and has one of its tenant's `max_running` slots.
local freed_slots = {}

-- `count` is 'admitted' or 'running'.
local function has_slot(tenant, count)
  local used, most, erasing = unpack(call('HMGET', key('tenant', tenant), count, 'max_running', 'erasing'))
  return not erasing and (not most or number(used) < tonumber(most))
end

local function take_slot(job)
  call('HINCRBY', key('tenant', job.tenant), 'admitted', 1)
  update(job, {slot = 1})
end

local function free_slot(job)
  if not job.slot then return end
  call('HINCRBY', key('tenant', job.tenant), 'admitted', -1)
  update(job, {slot = false})
  freed_slots[job.tenant] = true
end

-- A stream keeps the bytes of an entry that is deleted. So a tenant's changes are in a stream that can be deleted whole,
-- and the fleet's feed only points there, by an id that says nothing.
local function add_change(job, status, reason)
  if job.replay then return end -- a consumer would act on it as on a real job
  local fields = {'job', job.id, 'session', job.session, 'status', status, 'reason', reason or '', 'parent', job.parent or ''}
  if job.tenant then
    local id = call('HGET', key('tenant', job.tenant), 'id')
    local feed = key('changes', id)
    fields = {'feed', id, 'entry', call('XADD', feed, 'MAXLEN', '~', FEED_LENGTH, '*', unpack(fields))}
    call('XTRIM', feed, 'MINID', '~', string.format('%d', math.max(0, now - FEED_MILLIS)))
    call('PEXPIRE', feed, FEED_MILLIS)
    signal('changes:' .. job.tenant)
  end
  call('XADD', key('changes'), '*', unpack(fields))
  signal('changes')
end

-- The numbers of the UTC day and month, which name the periods. The month is by Howard Hinnant's `civil_from_days`.
local function periods()
  local day = math.floor(now / 86400000)
  local era, of_era = math.floor((day + 719468) / 146097), (day + 719468) % 146097
  local year = math.floor((of_era - math.floor(of_era / 1460) + math.floor(of_era / 36524) - math.floor(of_era / 146096)) / 365)
  local of_year = of_era - 365 * year - math.floor(year / 4) + math.floor(year / 100)
  return {day = day, month = (400 * era + year) * 12 + math.floor((5 * of_year + 2) / 153)}
end

-- Both kinds of period are kept, so that a change from one to the other forgets nothing.
local function add_spending(tenant, tokens, nanodollars)
  local record = key('tenant', tenant)
  for period, current in pairs(periods()) do
    if number(call('HGET', record, period)) < current then
      call('HSET', record, period, string.format('%d', current), period .. '_tokens', 0, period .. '_cost', 0)
    end
    call('HINCRBY', record, period .. '_tokens', string.format('%d', tokens))
    call('HINCRBY', record, period .. '_cost', nanodollars or 0)
  end
end

-- This period's tokens and nanodollars, and the cap in dollars. The last two are text, or false.
local function spending(tenant)
  local period, max_cost = unpack(call('HMGET', key('tenant', tenant), 'period', 'max_cost'))
  period = period or 'month'
  local since, tokens, cost = unpack(call('HMGET', key('tenant', tenant), period, period .. '_tokens', period .. '_cost'))
  if number(since) < periods()[period] then return 0, false, max_cost end
  return number(tokens), cost, max_cost
end

-- Why a tenant may not write now, as a refusal. Only a caller with a `new_id` may create it.
local function refuse_tenant(tenant, new_id)
  local id, erasing = unpack(call('HMGET', key('tenant', tenant), 'id', 'erasing'))
  if erasing or not (id or new_id) then return {'tenant_erased', tenant} end
  if not id and format ~= '2' and worker_of_0_1_is_live() then return {'released_worker', tenant} end
end

-- `names` is a tenant's list of agents or of modes.
local function is_among(names, name)
  return string.find('\n' .. names .. '\n', '\n' .. name .. '\n', 1, true)
end

local function not_given(field, name, names)
  return {'not_given', field .. " '" .. name .. "'. It can use: " .. (names == '' and 'none' or names:gsub('\n', ', '))}
end

-- Version 0.1 would run a tenant's jobs on the operator's knowledge and notes, so format 2 shuts it out.
local function create_tenant(tenant, new_id)
  if not new_id or call('HSETNX', key('tenant', tenant), 'id', new_id) == 0 then return end
  call('HSET', key('tenant', tenant), 'created', now)
  call('ZADD', key('tenants'), 0, tenant)
  call('SET', format_key, 2)
end

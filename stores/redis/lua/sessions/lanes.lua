-- The index from which claim_next.lua takes the best ready job. Shared by several scripts.
--
-- A lane holds the ready jobs of one mode and agent that have crashed equally often, so a worker can run either all of
-- a lane's jobs or none. It is sorted by priority, then with started jobs and children first, then by age.
-- Each tenant has lanes of its own, and `tenant-jobs:<lane>` has all of theirs together.
-- Version 0.1's scripts know nothing of lanes. So a ready job may be missing from its lane, and an entry may
-- name a job that is no longer ready. The job's own `ready` field is the truth.

local PRIORITIES = {high = 0, normal = 1, low = 2}
local PRIORITY_STEP = 2e15 -- scores stay below 2^53, where they are exact

local function lane_name(mode, agent, crashes)
  return mode .. ':' .. crashes .. ':' .. agent
end

local function lane_key(lane, tenant)
  return tenant and key('tenant-lane', qualify(tenant, lane)) or key('lane', lane)
end

local function join_lane(job)
  local unstarted = (job.started or job.parent) and 0 or PRIORITY_STEP / 2
  local score = PRIORITIES[job.priority] * PRIORITY_STEP + unstarted + job.serial
  local lane = lane_name(job.mode, job.agent, job.crashes or 0)
  if job.tenant then
    if call('EXISTS', lane_key(lane, job.tenant)) == 0 then join_roster(job.tenant, lane) end
    call('ZADD', key('tenant-jobs', lane), score, job.id)
  end
  call('ZADD', lane_key(lane, job.tenant), score, job.id)
  call('ZADD', key('lanes', job.mode), 'GT', job.crashes or 0, job.agent)
end

local function drop_from_lane(id, lane, tenant)
  call('ZREM', lane_key(lane, tenant), id)
  if not tenant then return end
  call('ZREM', key('tenant-jobs', lane), id)
  if call('EXISTS', lane_key(lane, tenant)) == 0 then leave_roster(tenant, lane) end
end

local function leave_lane(job)
  drop_from_lane(job.id, lane_name(job.mode, job.agent, job.crashes or 0), job.tenant)
end

-- Adds a job that 0.1's scripts may have made ready. Returns its agent, if it is ready.
local function join_lane_if_ready(id)
  local f = call('HMGET', key('job', id), 'ready', 'mode', 'agent', 'crashes', 'priority', 'serial', 'started', 'parent', 'tenant')
  if not f[1] then return end
  if f[9] then return f[3] end -- 0.1 has never seen a tenant's job
  join_lane({id = id, mode = f[2], agent = f[3], crashes = f[4], priority = f[5], serial = f[6], started = f[7], parent = f[8]})
  return f[3]
end

local function worker_of_0_1_is_live()
  for _, id in ipairs(call('ZRANGEBYSCORE', key('heartbeats'), now, '+inf')) do
    if call('HEXISTS', key('claimed'), 'counted ' .. id) == 0 then return true end
  end
end

-- False while a worker is live that claims jobs only by their id, as 0.1 does.
local function all_workers_use_lanes()
  return call('ZCOUNT', key('heartbeats'), now, '+inf') <= call('ZCOUNT', key('schedulers'), now, '+inf')
end

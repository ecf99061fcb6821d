-- The index of the jobs that have a pending call, for the fleet and for each tenant. Shared by several scripts.

local function has_pending_call(job)
  for name in pairs(job) do
    if string.find(name, '^pending:') then return true end
  end
end

-- A score is a cursor too, so no two are the same. It is the time, in hundredths of a millisecond.
local function index_pending(job, millis)
  if call('ZSCORE', key('pending'), job.id) then return end
  local score = string.format('%d', 100 * millis)
  while call('ZCOUNT', key('pending'), score, score) > 0 do score = string.format('%d', score + 1) end
  call('ZADD', key('pending'), score, job.id)
  if job.tenant then call('ZADD', key('pending', job.tenant), score, job.id) end
end

local function unindex_pending(job)
  if call('ZREM', key('pending'), job.id) == 1 and job.tenant then call('ZREM', key('pending', job.tenant), job.id) end
end

-- Leasing a ready job to a worker, or leaving it to another. Shared by claim.lua and claim_next.lua.

-- Lets a sweep soon send the job's message again, for another worker.
local function offer_again(job)
  update(job, {hints = false})
  resend_after(job, REPUBLISH_FIRST)
end

local function grant_lease(job)
  dequeue(job)
  local filter, replay = unpack(call('HMGET', key('session', job.session), 'filter', 'replay'))
  update(job, {
    token = args.token, worker = args.worker, ready = false, started = job.started or now,
    attempts = number(job.attempts) + ((job.orphaned or not job.attempts) and 1 or 0),
    takeover = job.orphaned or false, orphaned = false, carries = inboxes_to_carry(job),
    -- A job lacks its session's filter if 0.1 submitted it, or the filter came during its delay.
    filter = not job.filter and filter or nil,
    replay = replay or nil, -- 0.1 may add a job to a replay's session, and the worker must refuse it
  })
  set_status(job, 'running')
end

-- Starts the lease's time, also on a resend, and builds the reply.
local function claimed(job)
  call('ZADD', key('leases'), now + args.lease, job.id)
  local input = key('input', job.id) -- the worker fetches a large one itself, which costs Redis less than Lua does
  input = not job.first and call('STRLEN', input) <= BATCH_UNITS * BYTES_PER_UNIT and call('GET', input)
  return ok('claimed', job.id, call('HGETALL', job.key), input, log_length(job), standing(job))
end

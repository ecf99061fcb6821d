-- Goes on with work that was too large for one script. Shared by next_batch.lua and sweep.lua.
--
-- A task is `<kind>:<subject>` in the key `deferred`. The caller of the script that deferred it runs next_batch.lua
-- until it is done. If that caller dies, the task falls due, and sweeps do the rest. Between two batches, every key
-- holds what 0.1's scripts expect.

local RESUME = {admit = admit_held_jobs, purge = purge_jobs, tenant = admit_tenant_jobs}

function RESUME.children(subject)
  local from_serial, id = string.match(subject, '^(%d+):(.*)')
  cancel_children(id, from_serial)
  keep_sessions_open(id, -1)
end

function RESUME.interrupt(id)
  local job = cancel_interrupted(id) and load('job', id)
  if job and job.reason == 'session_busy' and call('LINDEX', key('line', job.scope), 0) == id then join_group(job) end
end

-- Only a fork's caller can finish it, so a copy that was abandoned is dropped.
function RESUME.fork(nonce)
  call('UNLINK', key('fork', nonce))
end

-- The jobs of an archived session: those that its move had not reached, or those of a restore that was abandoned.
function RESUME.archive(subject)
  local scope, name = string.match(subject, '^([^:]*):(.*)')
  if not archived('scope', scope) then return end
  local restoring = call('PTTL', key('restorer', scope))
  if restoring > 0 then return call('ZADD', key('deferred'), now + restoring, 'archive:' .. subject) end
  drop_contents(scope, false)
  drop_jobs(name, scope)
end

-- The pieces of a deleted collection's large documents.
function RESUME.pieces(collection_id)
  local large = key('doc-deleted', collection_id)
  while call('EXISTS', large) == 1 do
    if batch_full() then return defer('pieces', collection_id) end
    local document, pieces = unpack(call('HRANDFIELD', large, 1, 'WITHVALUES'))
    add_work(call('HLEN', pieces) / 4 + 0.25)
    call('UNLINK', pieces)
    call('HDEL', large, document)
  end
end

local function resume(task)
  add_work(1)
  if call('ZREM', key('deferred'), task) == 1 then
    local kind, subject = string.match(task, '^([^:]*):(.*)')
    if RESUME[kind] then return RESUME[kind](subject) end
    call('ZADD', key('deferred'), now + DEFERRED_MILLIS, task) -- left to a newer release
  end
end

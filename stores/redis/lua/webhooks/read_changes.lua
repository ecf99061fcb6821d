-- Reads a batch of the feed for an endpoint. Other workers leave the feed alone until add.lua has run, or for `lease`.
-- Returns the cursor, the last entry read, the changes that match `list` (statuses) and `tenant`, their jobs (each an
-- id, its fields and 1 if it is archived), and 1 if there may be more. If no change matches, it moves the cursor
-- itself, and add.lua need not run.

local record = key('webhook', args.name)
local cursor, reading = unpack(call('HMGET', record, 'cursor', 'reading'))
if not cursor or now < number(reading) or is_full('pending', args.name) then return ok() end

local wanted = {}
for _, status in ipairs(list) do wanted[status] = true end
local own_feed = args.tenant and call('HGET', key('tenant', args.tenant), 'id')

local changes, jobs, job_work, last = {}, {}, {}, nil
local entries = call('XRANGE', key('changes'), '(' .. cursor, '+', 'COUNT', 2 * BATCH_UNITS)
for _, entry in ipairs(entries) do
  if batch_full() then break end
  last = entry[1]
  local fields = entry[2]
  local feed = fields[1] == 'feed' and fields[2] -- a tenant's change: see add_change in sessions/tenants.lua
  if args.tenant and not (feed and feed == own_feed) then
    fields = nil
  elseif feed then
    fields = (call('XRANGE', key('changes', feed), fields[4], fields[4])[1] or {})[2]
  end
  if fields and wanted[fields[6]] then
    local id = fields[2]
    changes[#changes + 1] = {last, fields, feed or ''}
    if not job_work[id] then
      local before = work
      jobs[#jobs + 1] = {id, job_fields(id), archived('job', id) and 1 or 0}
      job_work[id] = work - before
    else
      add_work(job_work[id]) -- each change gets a body of the job's size
    end
  end
end
if not last then return ok() end
if #changes > 0 then call('HSET', record, 'reading', now + args.lease) else call('HSET', record, 'cursor', last) end
return ok(cursor, last, changes, jobs, (batch_full() or #entries == 2 * BATCH_UNITS) and 1 or 0)

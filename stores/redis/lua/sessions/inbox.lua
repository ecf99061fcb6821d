-- A job's inbox: messages, decisions and children's ends that are yet to join the log. Shared by several scripts.
--
-- A job that ends leaves its inbox where it is, and its id in `unread:<scope>`. The session's next job reads those
-- inboxes before its own. Its field `carries` counts them from its first claim, so a job that ends later adds none.

-- Adds an event that is not a message. Counting these, and not the messages, also counts what 0.1 sent.
local function notify(job, event)
  call('RPUSH', key('inbox', job.id), event)
  update(job, {notices = number(job.notices) + 1})
end

local function leave_inbox(job)
  if call('EXISTS', key('inbox', job.id)) == 1 then call('RPUSH', key('unread', job.scope), job.id) end
end

-- The number of inboxes that a job is to read before its own, or false.
local function inboxes_to_carry(job)
  if job.started then return job.carries or false end
  local count = call('LLEN', key('unread', job.scope))
  return count > 0 and count
end

-- The id of the job whose inbox this one reads now.
local function inbox_owner(job)
  return job.carries and call('LINDEX', key('unread', job.scope), 0) or job.id
end

-- One batch of an inbox from index `start`, and at least one event if there is any.
local function inbox_page(id, start)
  local page = {}
  repeat
    local event = call('LINDEX', key('inbox', id), start + #page)
    if not event then break end
    page[#page + 1] = event
    add_work(4, 4 * #event) -- a small batch, since the worker handles each on the event loop that its jobs share
  until batch_full()
  return page
end

local function take_from_inbox(job, count, notices)
  local owner = inbox_owner(job)
  call('LTRIM', key('inbox', owner), count, -1)
  if call('EXISTS', key('inbox', owner)) == 1 then
    local left = math.max(0, number(call('HGET', key('job', owner), 'notices')) - notices)
    return call('HSET', key('job', owner), 'notices', left)
  end
  call('HDEL', key('job', owner), 'notices')
  if job.carries then
    call('LPOP', key('unread', job.scope))
    update(job, {carries = tonumber(job.carries) > 1 and job.carries - 1})
  end
end

-- A job's fields as a client reads them: with the length of its inbox, or none if the job is unknown.
local function job_fields(id)
  local fields = call('HGETALL', key('job', id))
  local count = #fields
  for i = 2, count, 2 do add_work(0.02, #fields[i]) end
  if count > 0 then fields[count + 1], fields[count + 2] = 'inbox', tostring(call('LLEN', key('inbox', id))) end
  return fields
end

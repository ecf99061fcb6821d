-- One batch of claimed sessions' logs and jobs. `list` has, for each session: its name, its scope, and the range of its
-- events and of its jobs that is still wanted. Returns a part for each session that it got to. The last may be partial.

-- An event is framed as `<position>-<time> <job> <size>`, a line break, and its bytes.
local function read_events(scope, position, length)
  local frames = {}
  while position < length and not batch_full() do
    local large = call('ZRANGEBYSCORE', key('large', scope), position + 1, length, 'LIMIT', 0, 1)[1]
    local entries = call('XRANGE', key('log', scope), position + 1, large or length, 'COUNT', 50)
    if #entries == 0 then return nil end
    for _, entry in ipairs(entries) do
      local event = entry[2][4]
      frames[#frames + 1] = entry[1] .. ' ' .. entry[2][2] .. ' ' .. #event .. '\n'
      frames[#frames + 1] = event
      add_work(0.1, 2 * #event)
    end
    position = position + #entries
  end
  return table.concat(frames), position
end

local function read_jobs(name, index, count)
  local jobs = {}
  while index + #jobs < count and not batch_full() do
    local id = call('ZRANGE', key('by-session', name), index + #jobs, index + #jobs)[1]
    if not id or call('EXISTS', key('by-parent', id)) == 1 then return nil end -- its children go first
    local fields, input = job_fields(id), call('GET', key('input', id))
    local group = call('HGET', key('job', id), 'group')
    add_work(0, 2 * #(input or ''))
    jobs[#jobs + 1] = {id, fields, input, group and call('ZSCORE', key('ended', group), id)}
  end
  return jobs
end

local parts = {}
for i = 1, #list, 6 do
  if batch_full() then break end
  local name, scope = list[i], list[i + 1]
  local is_there = call('HGET', key('session', name), 'scope') == scope
  local jobs = is_there and read_jobs(name, tonumber(list[i + 4]), tonumber(list[i + 5]))
  local frames, position
  if jobs then frames, position = read_events(scope, tonumber(list[i + 2]), tonumber(list[i + 3])) end
  parts[#parts + 1] = frames and {frames, position, jobs} or {}
end
return ok(parts)

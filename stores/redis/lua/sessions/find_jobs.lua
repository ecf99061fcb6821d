-- One batch of the jobs below the serial `below`, newest first. `list` is pairs of a filter and its value.
-- Returns pairs of an id and the job's fields (with `specs_only`, its spec), and the serial to go on below, if any.

-- The rank of the first job created at `millis` or later. Jobs get their serial and their time in one script.
local function first_rank_from(millis, high)
  local low = 0
  while low < high do
    local middle = math.floor((low + high) / 2)
    local id = call('ZRANGE', smallest, middle, middle)[1]
    if number(call('HGET', key('job', id), 'created')) < millis then low = middle + 1 else high = middle end
  end
  return low
end

local stop = call('ZCOUNT', smallest, '-inf', args.below and '(' .. args.below or '+inf')
if args['until'] then stop = first_rank_from(tonumber(args['until']), stop) end
local start = args.since and first_rank_from(tonumber(args.since), stop) or 0
if start == stop then return ok({}, false) end

local limit, rows = tonumber(args.limit or 2000), {}
local from = math.max(start, stop - (#indexes > 1 and 2000 or limit))
local found = call('ZRANGE', smallest, from, stop - 1, 'WITHSCORES')
for i = #found - 1, 1, -2 do
  if #rows == limit or batch_full() then return ok(rows, tonumber(found[i + 3])) end
  local id = found[i]
  local wanted = passes_filters(id)
  if wanted and args.specs_only then
    local spec = call('HGET', key('job', id), 'spec')
    add_work(0.05, #spec)
    rows[#rows + 1] = {id, spec}
  elseif wanted then
    rows[#rows + 1] = {id, job_fields(id)}
  end
end
return ok(rows, from > start and tonumber(found[2]))

-- The indexes of a listing's filters, and the smallest, which the listing scans. `list` is pairs of a filter and its value.
-- Shared by list_jobs.lua and find_jobs.lua.

local indexes, smallest = {}, key('jobs')
for i = 1, #list, 2 do
  local index = key('by-' .. list[i], list[i + 1])
  indexes[#indexes + 1] = index
  if call('ZCARD', index) <= call('ZCARD', smallest) then smallest = index end
end

-- For a job from the smallest index.
local function passes_filters(id)
  add_work(0.02 * #indexes)
  for _, index in ipairs(indexes) do
    if index ~= smallest and not call('ZSCORE', index, id) then return false end
  end
  return true
end

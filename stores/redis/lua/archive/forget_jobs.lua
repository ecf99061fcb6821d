-- Removes the markers of a deleted session's jobs. `list` has each one's id, idempotency key and group, or ''.

run_even_if_full()
for i = 1, #list, 3 do
  local group = list[i + 2] ~= '' and list[i + 2]
  unmark_job(list[i], list[i + 1] ~= '' and list[i + 1], group)
  if group then expire_group_if_empty(group) end
end
return ok()

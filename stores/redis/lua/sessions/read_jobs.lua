-- The ids and fields of the jobs in `list`, or of its first batch. An unknown job has no fields.

local jobs = {}
for i, id in ipairs(list) do
  if batch_full() then break end
  jobs[i] = {id, job_fields(id)}
end
return ok(jobs)

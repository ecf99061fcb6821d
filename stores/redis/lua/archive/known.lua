-- For each job in `list`, whether it exists in either tier. For each session's scope, the revision that is archived.

local answers = {}
for i, name in ipairs(list) do
  answers[i] = number(archived(args.kind, name) or (args.kind == 'job' and call('EXISTS', key('job', name)) or 0))
end
return ok(answers)

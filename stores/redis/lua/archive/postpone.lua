-- Renews claims for `lease` ms, or with a short one gives them up. `list` is pairs of a name and a revision.

run_even_if_full()
for i = 1, #list, 2 do
  local session = key('session', list[i])
  local revision, copying = unpack(call('HMGET', session, 'revision', 'copying'))
  -- A job that has run since the claim has moved the session's time, and that one stands.
  if revision == list[i + 1] and number(call('ZSCORE', key('archivable'), list[i])) == number(copying) - args.after then
    call('HSET', session, 'copying', now + args.lease)
    call('ZADD', key('archivable'), now + args.lease - args.after, list[i])
  end
end
return ok()

-- The databases spell "contains" differently, but share replace.
SELECT id, target, outcome FROM pgqueue.action_log
WHERE replace(target, :name, '') <> target OR replace(outcome, :name, '') <> outcome

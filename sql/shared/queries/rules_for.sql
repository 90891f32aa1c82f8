SELECT topic, name, value FROM pgqueue.rule
WHERE name NOT LIKE CASE topic WHEN 'pause' THEN :hold_of_a_group ELSE :limit_of_a_group END
    OR :ending <> '' AND substr(name, length(name) + 1 - length(CAST(:ending AS text))) = :ending

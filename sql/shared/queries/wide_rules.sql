-- The holds and limits that name no group.
SELECT topic, name, value FROM pgqueue.rule
WHERE topic IN ('kind', 'pause', 'queue')
    AND name NOT LIKE CASE topic WHEN 'pause' THEN :hold_of_a_group ELSE :limit_of_a_group END

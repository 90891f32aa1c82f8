INSERT INTO pgqueue.gate AS gate (scope, name, counter) VALUES (:scope, :name, :jobs)
ON CONFLICT (scope, name) DO UPDATE SET counter = gate.counter + excluded.counter
WHERE gate.counter <= :at_most
RETURNING 1

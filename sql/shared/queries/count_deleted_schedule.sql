-- Workers watch this count, and bring back the schedules that they declare.
INSERT INTO pgqueue.gate AS gate (scope, name, counter) VALUES ('schedules', 'deleted', 1)
ON CONFLICT (scope, name) DO UPDATE SET counter = gate.counter + 1

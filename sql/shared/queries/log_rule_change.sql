INSERT INTO pgqueue.rule_change (version, topic, name) VALUES (:version, :topic, :name)

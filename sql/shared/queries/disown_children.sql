-- They stay listed under their parent, and a new call of the same name does not take them for its own.
UPDATE pgqueue.history SET name = NULL WHERE parent_id = :id AND name || '' @in(:names)

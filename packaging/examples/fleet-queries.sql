-- Queries for the database that `tidegate-hub sink` fills. Run them with: psql -f fleet-queries.sql URL

-- The latest value of each point of a gateway.
SELECT device, point, latest.time, value, text
FROM tidegate.series
CROSS JOIN LATERAL (
    SELECT * FROM tidegate.samples WHERE series = id AND error IS NULL ORDER BY time DESC LIMIT 1
) AS latest
WHERE gateway = 'plant-7'
ORDER BY device, point;

-- The least, mean and greatest value of one point, for each hour of a day.
SELECT date_trunc('hour', time) AS hour, min(value), round(avg(value), 2) AS mean, max(value)
FROM tidegate.readings
WHERE gateway = 'plant-7' AND device = 'boiler' AND point = 'temp'
  AND time >= '2026-03-01T00:00Z' AND time < '2026-03-02T00:00Z'
GROUP BY hour
ORDER BY hour;

-- How far each energy counter rose between its first and last reading of a month, by the calendar of Berlin.
-- This is wrong for a counter that was reset or replaced.
SELECT gateway, device, max(value) - min(value) AS kwh
FROM tidegate.readings
WHERE point = 'kwh' AND NOT ts_unsynced
  AND time >= '2026-03-01 00:00 Europe/Berlin' AND time < '2026-04-01 00:00 Europe/Berlin'
GROUP BY gateway, device
ORDER BY gateway, device;

-- The points that could not be read, and why.
SELECT gateway, device, point, error, count(*)
FROM tidegate.readings
WHERE error IS NOT NULL AND time >= '2026-03-01T00:00Z'
GROUP BY gateway, device, point, error
ORDER BY count(*) DESC;

-- The latest alarm events.
SELECT gateway, time, device, data ->> 'alarm' AS alarm, data ->> 'state' AS state
FROM tidegate.events
WHERE type = 'alarm'
ORDER BY time DESC
LIMIT 100;

-- Whether the sink is alive, and whether anything is missing.
SELECT (SELECT checked > now() - interval '1 minute' FROM tidegate.progress) AS alive,
       (SELECT count(*) FROM tidegate.gaps) AS gaps,
       (SELECT count(*) FROM tidegate.set_aside) AS set_aside;

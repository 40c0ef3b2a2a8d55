-- A day in the life of a scripting language: text, records, objects, coroutines and errors.
-- No table has an object for a key, since the order of its keys would then depend on addresses.

local seed = 1
local function random(limit)
  seed = (seed * 1103515245 + 12345) % 2147483648
  return seed // 65536 % limit + 1
end

local syllables = {"ka", "lo", "mi", "ren", "tu", "sha", "vor", "el", "ny", "dra"}
local function word()
  local parts = {}
  for i = 1, random(4) do parts[i] = syllables[random(#syllables)] end
  return table.concat(parts)
end

local function count_words()
  local words, counts, ranking = {}, {}, {}
  for i = 1, 1500 do words[i] = word() end
  local text = table.concat(words, " "):gsub("%f[%a]%l", string.upper)
  for found in text:gmatch("%a+") do counts[found] = (counts[found] or 0) + 1 end
  for found in pairs(counts) do ranking[#ranking + 1] = found end
  table.sort(ranking, function(a, b)
    if counts[a] ~= counts[b] then return counts[a] > counts[b] end
    return a < b
  end)
  return #ranking + counts[ranking[1]]
end

local function record(depth)
  local made = {id = random(30000), name = word(), price = random(9999) / 100, children = {}}
  for i = 1, depth > 0 and 3 or 0 do made.children[i] = record(depth - 1) end
  return made
end

local function serialise(value)
  if type(value) == "string" then return ("%q"):format(value) end
  if type(value) ~= "table" then return tostring(value) end
  local fields = {}
  for key, field in pairs(value) do
    fields[#fields + 1] = ("[%s] = %s"):format(serialise(key), serialise(field))
  end
  return "{" .. table.concat(fields, ", ") .. "}"
end

local function round_trip_dump()
  local text = serialise(record(4))
  return #text + load("return " .. text)().children[2].id
end

local Vector = {}
Vector.__index = Vector
local function vector(x, y) return setmetatable({x = x, y = y}, Vector) end
function Vector.__add(a, b) return vector(a.x + b.x, a.y + b.y) end
function Vector.__sub(a, b) return vector(a.x - b.x, a.y - b.y) end
function Vector.__mul(a, scale) return vector(a.x * scale, a.y * scale) end
function Vector:length() return math.sqrt(self.x * self.x + self.y * self.y) end

local function flock()
  local birds = {}
  for i = 1, 12 do birds[i] = vector(random(100), random(100)) end
  for _ = 1, 10 do
    for i, bird in ipairs(birds) do
      for _, other in ipairs(birds) do
        local gap = other - bird
        birds[i] = birds[i] + gap * (1 / (1 + gap:length()))
      end
    end
  end
  return math.floor(birds[1]:length())
end

local function shortest_paths()
  local side, cost, best, queue, head = 48, {}, {[0] = 0}, {0}, 1
  for cell = 0, side * side - 1 do cost[cell] = random(9) end
  while queue[head] do
    local cell = queue[head]
    head = head + 1
    for _, step in ipairs{1, -1, side, -side} do
      local neighbour = cell + step
      local total = cost[neighbour] and best[cell] + cost[neighbour]
      if total and total < (best[neighbour] or math.maxinteger) then
        best[neighbour], queue[#queue + 1] = total, neighbour
      end
    end
  end
  return best[side * side // 2]
end

local function serve_requests()
  local requests = coroutine.wrap(function()
    for _ = 1, 400 do coroutine.yield(("GET /%s/%d"):format(word(), random(500))) end
  end)
  local function handle(request)
    local path, number = request:match("^GET /(%a+)/(%d+)$")
    if tonumber(number) > 400 then error("no such page: " .. path) end
    return #path
  end
  local served = 0
  for request in requests do
    local succeeded, answer = pcall(handle, request)
    served = served + (succeeded and answer or 1)
  end
  return served
end

local checksum = 0
for _ = 1, rounds do
  for _, job in ipairs{count_words, round_trip_dump, flock, shortest_paths, serve_requests} do
    checksum = (checksum * 31 + job()) % 1000000007
  end
end
return checksum

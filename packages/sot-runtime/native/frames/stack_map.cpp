#include "stack_map.h"

#include <algorithm>

#include "interpreter.h"

namespace sot {
namespace {

using interpreter::code_unit;
using interpreter::Instruction;
using StackMap = std::vector<StackShape>;

struct Handler {
  int unit = -1;
  int depth = 0;
  int pushed = 0; // the exception, and for some handlers the position that raised it
};

// The handler of each code unit, from the exception table.
std::vector<Handler> find_handlers(PyCodeObject *code, int n_units) {
  const char *next = PyBytes_AS_STRING(code->co_exceptiontable);
  const char *end = next + PyBytes_GET_SIZE(code->co_exceptiontable);
  auto read_number = [&] { // six bits a byte, high ones first; bit 6 says that more follow
    int number = 0;
    for (bool more = true; more && next < end; ++next) {
      number = number << 6 | (*next & 63);
      more = *next & 64;
    }
    return number;
  };
  std::vector<Handler> handlers(n_units);
  while (next < end) {
    int start = read_number(), size = read_number(), target = read_number();
    int depth_and_flag = read_number();
    for (int unit = start; unit < std::min(start + size, n_units); ++unit)
      handlers[unit] = {target, depth_and_flag >> 1, 1 + (depth_and_flag & 1)};
  }
  return handlers;
}

uint64_t entries_below(int depth) {
  return depth >= 64 ? ~uint64_t{0} : (uint64_t{1} << std::max(depth, 0)) - 1;
}

uint64_t bit_of(int entry) { return entries_below(entry + 1) ^ entries_below(entry); }

StackMap analyse(PyCodeObject *code, const std::vector<Instruction> &instructions) {
  int n_units = static_cast<int>(instructions.size());
  std::vector<Handler> handlers = find_handlers(code, n_units);
  StackMap map(n_units);
  std::vector<int> pending;
  bool bare_cells = std::any_of(instructions.begin(), instructions.end(), [=](auto &instruction) {
    int slot = instruction.borrowed_slot;
    return slot >= 0 && interpreter::slot_kind(code, slot) != interpreter::SlotKind::local;
  });
  auto after = [&](int unit) {
    do
      ++unit;
    while (unit < n_units && !instructions[unit].exists);
    return unit;
  };
  auto reach = [&](int unit, int depth, uint64_t nullable, int restart = -1) {
    if (unit >= n_units || map[unit].depth >= 0 || depth < 0)
      return;
    int offset = unit * code_unit;
    int lag = interpreter::handler_lag();
    bool same_handler = unit >= lag && handlers[unit - lag].unit == handlers[unit].unit;
    const Instruction &instruction = instructions[unit];
    map[unit] = {offset,
                 restart < 0 ? offset : restart,
                 depth,
                 handlers[unit].depth,
                 nullable & entries_below(depth),
                 same_handler ? offset : offset + lag * code_unit,
                 instruction.yields,
                 instruction.delegates,
                 instruction.needs_bool,
                 bare_cells};
    pending.push_back(unit);
  };

  reach(0, 0, 0);
  while (!pending.empty()) {
    int unit = pending.back();
    pending.pop_back();
    const Instruction &instruction = instructions[unit];
    const StackShape before = map[unit];
    if (const Handler &handler = handlers[unit]; handler.unit >= 0)
      reach(handler.unit, handler.depth + handler.pushed,
            before.nullable & entries_below(handler.depth));
    if (instruction.jump)
      reach(after(unit) + *instruction.jump, before.depth + instruction.jump_effect,
            before.nullable);
    if (!instruction.falls_through)
      continue;
    int depth = before.depth + instruction.effect;
    uint64_t nullable = before.nullable;
    if (instruction.is_call)
      nullable &= entries_below(depth - 1);
    if (int entry = depth - instruction.null_from_top; entry < depth)
      nullable |= bit_of(entry);
    if (int top = depth - 1, other = depth - instruction.swaps;
        instruction.swaps && before.may_be_empty(top) != before.may_be_empty(other))
      nullable ^= bit_of(top) | bit_of(other);
    reach(after(unit), depth, nullable, instruction.is_prefix ? before.restart : -1);
  }
  return map;
}

const StackMap *stack_map_of(PyCodeObject *code) {
  if (void *known = interpreter::attachment(code))
    return static_cast<StackMap *>(known);
  std::vector<Instruction> instructions;
  if (!interpreter::decode(code, instructions))
    return nullptr;
  auto map = std::make_unique<StackMap>(analyse(code, instructions));
  if (interpreter::attach(code, map.get()))
    return map.release();
  PyErr_NoMemory();
  return nullptr;
}

} // namespace

bool init_stack_maps() {
  return interpreter::reserve_attachment([](void *map) { delete static_cast<StackMap *>(map); });
}

const StackShape *stack_shape_at(PyCodeObject *code, Py_ssize_t offset) {
  const StackMap *map = stack_map_of(code);
  if (!map)
    return nullptr;
  if (offset >= 0 && offset % code_unit == 0) {
    size_t unit = std::max<Py_ssize_t>(offset, interpreter::body_offset(code)) / code_unit;
    if (unit < map->size() && (*map)[unit].depth >= 0)
      return &(*map)[unit];
  }
  PyErr_Format(PyExc_ValueError, "%U has no instruction at offset %zd", code->co_qualname, offset);
  return nullptr;
}

} // namespace sot

#include "plan/draw.h"

#include <inttypes.h>

#include "base/escape.h"
#include "plan/memory/usage.h"
#include "plan/passes.h"

const char *const rp_draw_format_names[RP_DRAW_FORMAT_COUNT] = {"text", "svg", "dot"};

typedef struct {
  const rp_plan *plan;
  rp_arena *arena;
  rp_text *out;
  size_t number; // Of the function.
  const rp_function_plan *function;
  rp_timeline timeline;
} painter;

static void start_function(painter *self, size_t number) {
  self->number = number;
  self->function = &self->plan->functions[number];
  self->timeline = rp_function_timeline(self->plan, self->function);
}

// A copy that computes its operand goes by the name of that op.
static const rp_node *named_node(const rp_plan *plan, const rp_node *node) {
  if (node->op != RP_OP_COPY) return node;
  const rp_value *operand = node->operands.at[0];
  return rp_placement_of(plan, operand)->home == RP_HOME_FUSED ? operand->node : node;
}

// "dot_general, tanh -> tensor<8x8xf32>", with the types of what it stores.
static const char *step_text(const painter *self, const rp_step *step) {
  enum { SHOWN_TYPES = 4 };
  rp_text text = {.arena = self->arena};
  if (!step->nests.count)
    rp_append(&text, "%s",
              step->is_swap ? "swap" : rp_short_name(named_node(self->plan, step->node)));
  for (size_t n = 0; n < step->nests.count; n++)
    for (size_t r = 0; r < step->nests.at[n]->roots.count; r++)
      rp_append(&text, "%s%s", text.size ? ", " : "",
                rp_short_name(named_node(self->plan, step->nests.at[n]->roots.at[r])));
  rp_value_list made = rp_step_results(self->arena, step);
  for (size_t i = 0, shown = 0; i < made.count && shown <= SHOWN_TYPES; i++) {
    rp_home home = rp_placement_of(self->plan, made.at[i])->home;
    if (home != RP_HOME_MEMORY && home != RP_HOME_REGISTERS) continue;
    rp_append(&text, "%s%s", shown ? ", " : " -> ",
              shown < SHOWN_TYPES ? rp_type_text(self->arena, made.at[i]->type) : "...");
    shown++;
  }
  return text.data;
}

static rp_bytes place_of(const painter *self, const rp_node *node) {
  return rp_bytes_of(rp_location_text(self->arena, named_node(self->plan, node)->location));
}

static size_t moment_of(const painter *self, const rp_step *step) {
  return rp_moment_of(&self->timeline, step->time.first);
}

static int64_t temporary_bytes(rp_live_bytes live) {
  return rp_measure_bytes(live, RP_TEMPORARIES);
}

static void list_block(painter *self, const rp_block *block, int indent) {
  for (size_t s = 0; s < block->steps.count; s++) {
    const rp_step *step = block->steps.at[s];
    if (rp_is_elided(self->plan, step)) continue;
    rp_live_bytes live = self->timeline.at[moment_of(self, step)];
    rp_append(self->out, "%6zu %12" PRId64 " %12" PRId64 "  %*s%s at %s\n", moment_of(self, step),
              temporary_bytes(live), live.result_bytes, indent, "", step_text(self, step),
              place_of(self, step->node).data);
    for (size_t r = 0; step->blocks && r < step->node->region_count; r++) {
      rp_append(self->out, "%*sregion %zu\n", 36 + indent, "", r);
      list_block(self, &step->blocks[r], indent + 4);
    }
  }
}

static void draw_text(painter *self) {
  for (size_t f = 0; f < self->plan->module->functions.count; f++) {
    start_function(self, f);
    rp_append(self->out, "function @%.*s with %" PRId64 " bytes of scratch\n",
              RP_SPAN(self->function->function->name), self->function->scratch_bytes);
    rp_append(self->out, "  time  temporaries      results\n");
    list_block(self, &self->function->body, 0);
  }
  rp_usage usage = rp_plan_usage(self->plan);
  rp_append(self->out,
            "%" PRId64 " bytes in all: %" PRId64 " of arguments, %" PRId64 " of constants, %" PRId64
            " of results, %" PRId64 " of scratch\nthe largest values at the peak:",
            usage.total_bytes, usage.argument_bytes, usage.constant_bytes, usage.result_bytes,
            usage.scratch_bytes);
  rp_print_largest_values(self->plan, self->out);
  rp_append(self->out, "\n");
}

// Coordinates are integers, in tenths of a pixel, so that no locale can change them.
enum { MARGIN = 200, WIDTH = 10000, CHART = 2000, CAPTION = 400, PANEL = 2 * (CHART + CAPTION) };

static int64_t scaled(int64_t part, int64_t whole, int64_t length) {
  return (int64_t)((double)part / (double)rp_max(whole, 1) * (double)length);
}

static int64_t x_of(const painter *self, size_t moment) {
  return MARGIN + scaled((int64_t)moment, (int64_t)self->timeline.count, WIDTH);
}

// Opens a rectangle over these moments. Its title follows.
static void open_box(painter *self, size_t first, size_t last, int64_t bottom, int64_t height,
                     const char *style) {
  rp_append(self->out,
            "<rect class=\"%s\" x=\"%" PRId64 "\" y=\"%" PRId64 "\" width=\"%" PRId64
            "\" height=\"%" PRId64 "\">",
            style, x_of(self, first), bottom - height,
            rp_max(x_of(self, last + 1) - x_of(self, first), 1), height);
}

static void close_box(painter *self, const char *title, rp_bytes place) {
  rp_append(self->out, "<title>");
  rp_append_xml_text(self->out, rp_bytes_of(title));
  rp_append_xml_text(self->out, place);
  rp_append(self->out, "</title></rect>\n");
}

static void draw_caption(painter *self, int64_t top, const char *text) {
  rp_append(self->out, "<text x=\"%d\" y=\"%" PRId64 "\">@", MARGIN, top + CAPTION * 3 / 4);
  rp_append_xml_text(self->out, self->function->function->name);
  rp_append(self->out, ": %s</text>\n", text);
}

static void draw_bars(painter *self, const rp_block *block, int64_t bottom, int64_t peak) {
  for (size_t s = 0; s < block->steps.count; s++) {
    const rp_step *step = block->steps.at[s];
    size_t first = moment_of(self, step), last = rp_moment_of(&self->timeline, step->time.last);
    rp_live_bytes live = self->timeline.at[first];
    int64_t bytes[] = {temporary_bytes(live), live.result_bytes}, base = bottom;
    const char *title = rp_format(self->arena, "%zu: %s of temporaries, %s of results; %s at ",
                                  first, rp_bytes_text(self->arena, bytes[0]),
                                  rp_bytes_text(self->arena, bytes[1]), step_text(self, step));
    for (size_t i = 0; i < RP_COUNT_OF(bytes); i++) {
      int64_t height = scaled(bytes[i], peak, CHART);
      if (!height) continue;
      open_box(self, first, last, base, height, i ? "result" : "temporary");
      close_box(self, title, place_of(self, step->node));
      base -= height;
    }
    for (size_t r = 0; step->blocks && r < step->node->region_count; r++)
      draw_bars(self, &step->blocks[r], bottom, peak);
  }
}

static void draw_scratch(painter *self, int64_t bottom) {
  const rp_function_plan *function = self->function;
  for (size_t i = 0; i < function->residences.count; i++) {
    const rp_residence *stay = &function->residences.at[i];
    const rp_slot *slot = rp_placement_of(self->plan, stay->value)->slot;
    if (slot->kind != RP_SLOT_SCRATCH) continue;
    open_box(self, rp_moment_of(&self->timeline, stay->time.first),
             rp_moment_of(&self->timeline, stay->time.last),
             bottom - scaled(slot->at, function->scratch_bytes, CHART),
             rp_max(scaled(slot->size_bytes, function->scratch_bytes, CHART), 1), "slot");
    const rp_node *node = stay->value->node;
    close_box(self,
              rp_format(self->arena, "%s, %s, ", rp_type_text(self->arena, stay->value->type),
                        rp_bytes_text(self->arena, slot->size_bytes)),
              node ? place_of(self, node) : rp_bytes_of("the state of a loop"));
  }
}

static void draw_svg(painter *self) {
  size_t count = self->plan->module->functions.count;
  int64_t width = WIDTH + 2 * MARGIN, height = (int64_t)count * PANEL + MARGIN;
  rp_append(self->out,
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%" PRId64 "\" height=\"%" PRId64
            "\" viewBox=\"0 0 %" PRId64 " %" PRId64 "\">\n"
            "<style>text{font:140px sans-serif}.temporary{fill:#c2453d}.result{fill:#a9b4bd}"
            ".slot{fill:#e8b4b0;stroke:#c2453d;stroke-width:5}rect:hover{opacity:.7}</style>\n"
            "<path d=\"M0 0H%" PRId64 "V%" PRId64 "H0z\" fill=\"white\"/>\n",
            width / 10, height / 10, width, height, width, height);
  for (size_t f = 0; f < count; f++) {
    start_function(self, f);
    int64_t top = (int64_t)(count - 1 - f) * PANEL, peak = 0; // Callers go above their callees.
    for (size_t i = 0; i < self->timeline.count; i++)
      peak = rp_max(peak, rp_measure_bytes(self->timeline.at[i], RP_ALL_LIVE));
    draw_caption(self, top,
                 rp_format(self->arena, "temporaries (red) and results (grey) by step, up to %s",
                           rp_bytes_text(self->arena, peak)));
    draw_bars(self, &self->function->body, top + PANEL / 2, peak);
    draw_caption(self, top + PANEL / 2,
                 rp_format(self->arena, "where values lie in %s of scratch memory",
                           rp_bytes_text(self->arena, self->function->scratch_bytes)));
    draw_scratch(self, top + PANEL);
  }
  rp_append(self->out, "</svg>\n");
}

// An edge from whatever makes the value, through the copies that do nothing.
static void draw_read(painter *self, const rp_step *reader, const rp_value *value) {
  const rp_placement *placement = rp_placement_of(self->plan, value);
  while (placement->step && rp_is_elided(self->plan, placement->step))
    placement = rp_placement_of(self->plan, value = placement->step->source);
  if (placement->step == reader || (!placement->step && value->node)) return;
  if (placement->step)
    rp_append(self->out, "s%zu_%zu", self->number, moment_of(self, placement->step));
  else rp_append(self->out, "p%" PRIu32, value->id);
  rp_append(self->out, " -> s%zu_%zu [label=\"%s\"];\n", self->number, moment_of(self, reader),
            rp_bytes_text(self->arena, rp_type_bytes(value->type)));
}

static void draw_cluster(painter *self, const rp_block *block, const char *name, rp_bytes label) {
  rp_append(self->out, "subgraph cluster_%s {\nlabel=\"", name);
  rp_append_dot_text(self->out, label);
  rp_append(self->out, "\";\n");
  for (size_t i = 0; i < block->region->parameters.count; i++) {
    const rp_value *parameter = block->region->parameters.at[i];
    rp_append(self->out, "p%" PRIu32 " [shape=ellipse, label=\"parameter %zu: %s\"];\n",
              parameter->id, i, rp_type_text(self->arena, parameter->type));
  }
  for (size_t s = 0; s < block->steps.count; s++) {
    const rp_step *step = block->steps.at[s];
    if (rp_is_elided(self->plan, step)) continue;
    size_t moment = moment_of(self, step);
    rp_append(self->out, "s%zu_%zu [label=\"%zu: %s\\n", self->number, moment, moment,
              step_text(self, step));
    rp_append_dot_text(self->out, place_of(self, step->node));
    rp_append(self->out, "\\n%s of temporaries\"];\n",
              rp_bytes_text(self->arena, temporary_bytes(self->timeline.at[moment])));
    for (size_t list = 0; list < rp_read_list_count(step); list++)
      for (size_t i = 0; i < rp_read_list(step, list)->count; i++)
        draw_read(self, step, rp_read_list(step, list)->at[i].value);
    for (size_t r = 0; step->blocks && r < step->node->region_count; r++)
      draw_cluster(self, &step->blocks[r],
                   rp_format(self->arena, "%zu_%zu_%zu", self->number, moment, r),
                   rp_bytes_of(rp_format(self->arena, "region %zu of %zu", r, moment)));
  }
  rp_append(self->out, "}\n");
}

static void draw_dot(painter *self) {
  rp_append(self->out, "digraph schedule {\nnode [shape=box];\n");
  for (size_t f = 0; f < self->plan->module->functions.count; f++) {
    start_function(self, f);
    draw_cluster(self, &self->function->body, rp_format(self->arena, "%zu", f),
                 self->function->function->name);
  }
  rp_append(self->out, "}\n");
}

void rp_draw_schedule(const rp_plan *plan, rp_draw_format format, rp_text *out) {
  painter self = {plan, plan->arena, out};
  if (format == RP_DRAW_SVG) draw_svg(&self);
  else if (format == RP_DRAW_DOT) draw_dot(&self);
  else draw_text(&self);
}

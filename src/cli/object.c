#include "cli/object.h"

#include <stdio.h>

#include "aot/image.h"

void rp_align_text(rp_text *out, size_t alignment) {
  while (out->size % alignment) rp_append_bytes(out, "", 1);
}

uint32_t rp_add_to_string_table(rp_text *table, const char *text) {
  size_t offset = table->size;
  rp_append_bytes(table, text, strlen(text) + 1);
  return (uint32_t)offset;
}

static void append_image(rp_text *out, const rp_program *program, const rp_target *target) {
  const char *entry;
  memcpy((void *)&entry, (const void *)&program->entry, sizeof entry);
  rp_image image = {
      .version = RP_IMAGE_VERSION,
      .entry_offset = entry - (const char *)program->code,
      .scratch_bytes = (int64_t)program->scratch_bytes,
      .local_bytes = (int64_t)program->local_bytes,
      .stack_bytes = (int64_t)program->stack_bytes,
      .cost_ns = program->cost_ns,
      .keeps_subnormals = program->options.keep_subnormals,
      .parameter_count = (int64_t)program->parameter_count,
      .result_count = (int64_t)program->result_count,
      .constant_count = (int64_t)program->constant_count,
  };
  snprintf(image.isa, sizeof image.isa, "%s", target->name);
  rp_append_bytes(out, &image, sizeof image);
  for (size_t i = 0; i < program->parameter_count + program->result_count; i++) {
    size_t count = program->parameter_count;
    const rp_port *port = i < count ? &program->parameters[i] : &program->results[i - count];
    rp_append_bytes(out, &(rp_image_port){port->shape.size_bytes, port->donor},
                    sizeof(rp_image_port));
  }
  int64_t first = rp_round_up((int64_t)out->size + 8 * image.constant_count, RP_BUFFER_ALIGNMENT);
  for (size_t i = 0; i < program->constant_count; i++) {
    int64_t offset = first + ((const char *)program->constants[i] - program->constant_data);
    rp_append_bytes(out, &offset, sizeof offset);
  }
  rp_align_text(out, RP_BUFFER_ALIGNMENT);
  rp_append_bytes(out, program->constant_data, program->constant_bytes);
}

void rp_write_object(rp_text *out, rp_object_format format, const char *name,
                     const rp_program *program, const rp_target *target) {
  enum { ARM_PAGE_BYTES = 4096 }; // AArch64 code finds its data by pages of this size.
  rp_arena *arena = out->arena;
  bool is_arm = target->isa == RP_ISA_NEON;
  rp_text image = {.arena = arena};
  append_image(&image, program, target);
  rp_object_section sections[RP_OBJECT_SECTIONS] = {
      {rp_format(arena, "%s_code", name),
       {program->code, program->code_bytes},
       is_arm ? ARM_PAGE_BYTES : RP_BUFFER_ALIGNMENT},
      {rp_format(arena, "%s_image", name), {image.data, image.size}, RP_BUFFER_ALIGNMENT},
      {rp_format(arena, "%s_state", name), {NULL, sizeof(void *)}, RP_BUFFER_ALIGNMENT},
  };
  (format == RP_OBJECT_ELF ? rp_write_elf : rp_write_mach_o)(out, sections, is_arm);
}

# frozen_string_literal: true

# Renders ERB for erb.py, until its input ends.
#
# A request is a line of JSON: {"templates": [SOURCE], "shared": SPEC, "instances": [SPEC]}.
# The reply comes in parts, so that a long one shows signs of life. A part is a line of JSON, then the bytes of some
# texts, which are numbered from 0 through the whole reply; a text that comes out many times is sent once.
#   sizes     the length of each text that follows
#   rows      for each further instance, the number of each template's text
#   failures  in the last part only: for each template, null or [KIND, LINE, [NUMBER OF A DETAIL]]

GC.disable # Loading leaves little to collect.
require_relative 'libraries'
require_relative 'helpers'
require_relative 'inputs'
require_relative 'template'
GC.enable

module Rendering
  class Reply
    SECONDS_BETWEEN_PARTS = 0.05

    def initialize(output)
      @output = output
      @numbers = {}
      start_part
    end

    def number(text)
      @numbers.fetch(text.b.freeze) do |bytes|
        @texts << bytes
        @numbers[bytes] = @numbers.size
      end
    end

    def add_row(numbers)
      @rows << numbers
      send_part_if_due
    end

    def send_part_if_due
      send_part if now > @due
    end

    def send_part(more = {})
      @output.write(JSON.generate({ sizes: @texts.map(&:bytesize), rows: @rows }.merge(more)), "\n", @texts.join)
      @output.flush
      start_part
    end

    private

    def start_part
      @texts = []
      @rows = []
      @due = now + SECONDS_BETWEEN_PARTS
    end

    def now
      Process.clock_gettime(Process::CLOCK_MONOTONIC)
    end
  end

  class Server
    LARGE_GROUP = 30 # Proving a template pure costs about that many renders.

    # Keeps the pipes to itself: templates, and the programs that they run, read nothing and print to nowhere.
    def initialize
      @input = $stdin.dup
      @output = $stdout.dup.binmode
      $stdin.reopen(File::NULL)
      [$stdout, $stderr].each { |stream| stream.reopen(File::NULL, 'w') }
      @templates = Hash.new { |known, source| known[source] = Template.new(source) }
      end_with_director(IO.for_fd(Integer(ARGV.shift)))
    end

    def run
      @input.each_line("\n") do |line|
        request = JSON.parse(line, allow_nan: true, max_nesting: false)
        shared = { 'properties' => {} }.merge(request['shared'])
        type_keys(shared['properties'], shared.delete('typed_paths') || [])
        answer(@templates.values_at(*request['templates']), shared, request['instances'])
      end
    end

    private

    # Gives back their type to the keys that JSON has made text. `TYPED_PATHS` in the planner's rendering.py lists them.
    def type_keys(properties, paths)
      paths.each do |*parents, last|
        holder = parents.empty? ? properties : properties.dig(*parents)
        holder.replace(holder.transform_keys { |key| key == last ? JSON.parse(key, allow_nan: true) : key })
      end
    end

    # Kills this process, and what its templates have started, once the director's end of a pipe closes. The watcher is
    # a process, since no thread runs while a template is stuck in C.
    def end_with_director(lifeline)
      fork do
        [@input, @output].each(&:close)
        lifeline.read
        Process.kill('KILL', 0)
      end
      lifeline.close
    end

    def answer(templates, shared, instances)
      reply = Reply.new(@output)
      inputs = FrozenInputs.new(shared)
      failures = Array.new(templates.size)
      common = instances.size < LARGE_GROUP ? [] : templates.map { |each| common_text(each, shared, inputs, reply) }
      instances.each do |instance|
        row = templates.each_with_index.map do |template, column|
          common[column] || reply.number(template.render(shared, inputs, instance)) unless failures[column]
        rescue Exception => e # Also `exit`, a syntax error and a stack overflow.
          kind, line, details = template.describe(e)
          failures[column] = [kind, line, details.map { |detail| reply.number(detail.to_s) }]
          nil
        end
        reply.add_row(row)
      end
      reply.send_part(failures: failures)
    end

    # Renders a template once for the whole group, if it can be. One that lists a link's instances would otherwise
    # cost the product of two groups' sizes.
    def common_text(template, shared, inputs, reply)
      text = template.text_for_all(shared, inputs)
      reply.send_part_if_due
      text && reply.number(text)
    end
  end
end

Rendering::Server.new.run
